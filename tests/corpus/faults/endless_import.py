"""Does not finish importing.

expect: import-error
says: importing the submission timed out
timeout: 3
"""

import time

time.sleep(60)
