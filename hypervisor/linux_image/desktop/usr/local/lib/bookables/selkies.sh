set -eu
. /run/bookables/tokens
export SELKIES_BASIC_AUTH_PASSWORD="${APP_TOKEN:?}"
export SELKIES_BASIC_AUTH_VIEWONLY_PASSWORD="${VIEWER_TOKEN:?}"
# WebRTC is off. Its default STUN and TURN servers are public ones, so they are replaced as well.
exec /opt/selkies/bin/selkies --public --port=8080 --basic-auth-user="$(id -un)" \
    --mode=websockets --enable-dual-mode=false --stun-host=127.0.0.1 --turn-host=127.0.0.1 \
    --ui-sidebar-show-sharing=false --ui-sidebar-show-apps=false \
    --second-screen=false --printing-enabled=false --gamepad-enabled=false
