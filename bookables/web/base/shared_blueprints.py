"""The blueprints whose routes belong to more than one subject or module.

A blueprint's name is the start of each of its endpoints' names. In the API it also gives the tag
and the operation ids, which clients depend on. A route therefore keeps its blueprint wherever its
code lives. A new module makes a blueprint of its own.
"""

from flask import Blueprint

from bookables.services.base import permissions
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.guards import admins_only

ACCOUNT_PAGES = Blueprint("account", __name__, url_prefix="/account")

CAPACITY_PAGES = Blueprint("capacity", __name__)
CAPACITY_PAGES.before_request(admins_only)

# This one holds resets, data disks, SSH keys, RDP files and the search for the earliest slot.
GUEST_PAGES = Blueprint("living", __name__)

STORAGE_PAGES = Blueprint("storage", __name__, url_prefix="/admin/storage")
STORAGE_PAGES.before_request(admins_only)

ACCOUNT_API = api_blueprint("account")
BOOKINGS_API = api_blueprint("bookings")
CALENDARS_API = api_blueprint("calendars")
CAMPUS_API = api_blueprint("campus", permissions.require_admin)
DEVICES_API = api_blueprint("devices")
GUESTS_API = api_blueprint("guests")
OPERATIONS_API = api_blueprint("operations", permissions.require_staff)
STORAGE_API = api_blueprint("storage", permissions.require_admin)
