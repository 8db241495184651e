set -eu
. /run/bookables/tokens
# With an empty token, Jupyter would let everyone in.
export JUPYTER_TOKEN=${APP_TOKEN:?}
# Jupyter writes its token to this folder, so it must not be on the disk.
export JUPYTER_RUNTIME_DIR=$XDG_RUNTIME_DIR/jupyter
export PATH=$PATH:/opt/jupyterlab/bin
# The site passes on the browser's Host header, which Jupyter takes for remote access.
exec /opt/jupyterlab/bin/jupyter-lab --no-browser --ip=0.0.0.0 --port=8888 \
    --ServerApp.port_retries=0 --ServerApp.allow_remote_access=True --ServerApp.quit_button=False \
    --LabApp.extension_manager=readonly --LabApp.news_url=None \
    --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate
