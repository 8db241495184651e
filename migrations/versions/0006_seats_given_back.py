"""Record which seats of a class were given back by their owners."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    column = sa.Column("given_back", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("bookings", column)
    # Until now, only the event log said who had cancelled or ended a booking.
    op.execute(
        """
        UPDATE bookings SET given_back = TRUE
        WHERE course_id IS NOT NULL AND EXISTS (
            SELECT 1 FROM events
            WHERE events.booking_id = bookings.id AND events.actor_id = bookings.owner_id
            AND (text LIKE 'Cancelled the booking%' OR text LIKE 'Ended the booking early%')
        )
        """
    )
