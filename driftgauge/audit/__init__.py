"""`report`: was a model watched in a period, and what was seen?"""
