"""The settings for the campus's mail server, directory and identity providers."""

from typing import Any

from sqlalchemy import JSON, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base


class Integration(Base):
    """How to connect to one of the campus's servers: `mail`, `ldap`, `oidc` or `saml`."""

    __tablename__ = "integrations"

    kind: Mapped[str] = mapped_column(String(16), primary_key=True)
    enabled: Mapped[bool]
    settings: Mapped[dict[str, Any]] = mapped_column(JSON)
    # The secret is encrypted and kept out of `settings`, because those are shown and logged.
    sealed_secret: Mapped[str] = mapped_column("secret", Text)
