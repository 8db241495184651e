"""The lab's hardware with Debian as its installer leaves it, for following the manual's steps."""
