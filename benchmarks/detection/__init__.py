"""How quiet the policy is on normal traffic and how early on faults, beside the usual rivals."""
