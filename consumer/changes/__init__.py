"""Changes of settings or reference. None destroys anything, so each can be undone.

`transition` works out what a change needs, and `switch` makes it. Where it needs a new generation, `seeding`
makes that from the old one, which stays as it is until `sweep` finds it too old to come back.
"""
