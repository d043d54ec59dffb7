"""The log: event types, their envelope, blobs, trace context and the loop that consumers run."""
