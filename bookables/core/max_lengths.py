"""The longest text that each kind of field takes, in characters.

The services, the API's schemas, the site file's schema and the pages' forms all read these, so
that they agree. Most are also the width of a column, so raising one needs a migration.
"""

# This covers usernames, and the names of categories, groups, rules, nodes, fleets, card pools,
# templates, webhooks and tokens.
NAME = 80
# This covers a person's full name, and the names of resources, classes and closed days.
DISPLAY_NAME = 120
DESKTOP_NAME = 64
PROFILE = 120
CARD_ALIAS = 32
# Another system chose these names: storage pools, volumes, networks, files, cards and accounts.
EXTERNAL_NAME = 255
EMAIL = 254
PASSWORD = 256
TIMEZONE = 64
DESCRIPTION = 500
REASON = 500
NOTE = 200
# This is the command that a booking runs unattended.
COMMAND = 8000
# This covers a node's libvirt URI and the address of its exporter.
ADDRESS = 500
WEBHOOK_URL = 2000
# This is the name of the file that says how to reach a cluster.
CLUSTER_CONFIG = 120
# This covers the text settings of the site, of a node and of the campus's servers.
SETTING = 500
DIRECTORY_GROUP = 500
# This covers text that is only looked up, and never stored.
SEARCH = 200
