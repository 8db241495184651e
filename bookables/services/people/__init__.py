"""Users, categories, groups, share lists, sign-in and rosters."""
