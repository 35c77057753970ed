"""The server half of `clipserve index`. The command decides which file belongs to which record.

domain/sync_protocol.py defines the messages between the two halves. header.py and content.py read
a file, changes.py applies a change to a record and its item, and writer.py commits both.
"""
