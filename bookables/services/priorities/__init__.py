"""Priority rules, quotas, and which rule applies to whom."""
