"""Serves every host name under the apps domain. None of the site's own routes exists there."""
