"""Builds the ready Linux template: a Debian image with the services that the gateway reaches."""
