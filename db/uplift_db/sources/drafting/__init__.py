"""`init`: drafting a program file from the tables that it is shown."""
