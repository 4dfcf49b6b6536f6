"""All that judge and worker share: messages, tensors as bytes, and shared memory."""
