"""Real RDP servers for a stand-in guest. They stand in for Windows, which the tests lack."""

from tests.support.sites import eventually

USER, PASSWORD = "student", "correct horse ñ"
PORT = 3389


def start_freerdp(guest, user=USER, password=PASSWORD):
    """Shows the guest's display, behind NLA as Windows does. It has no clipboard or resizing."""
    hashed = guest.run("winpr-hash", "-u", user, "-p", password).strip()
    (guest.folder / "sam").write_text(f"{user}:::{hashed}:::\n")
    options = ["/sec:nla", "+auth", f"/sam-file:{guest.folder}/sam"]
    return guest.start("freerdp-shadow-cli", *options, port=PORT)


def start_tigervnc(guest, *options):
    """Starts a display that is also a VNC server on port 5901, and can change its size."""
    guest.environment["DISPLAY"] = ":1"
    fixed = ":1 -nolock -noreset -SecurityTypes None -geometry 1024x640 -depth 24"
    guest.start("Xtigervnc", *fixed.split(), *options, port=5901)


def start_xrdp(guest):
    """Shows TigerVNC's display with no sign-in, and has a clipboard, files and resizing."""
    start_tigervnc(guest, "-AcceptCutText=0", "-SendCutText=0")
    key = "req -x509 -newkey rsa:2048 -nodes -subj /CN=guest -keyout key.pem -out cert.pem"
    guest.run("sh", "-c", f"openssl {key} 2>/dev/null; mkdir -p /run/xrdp/sockdir")
    (guest.folder / "xrdp.ini").write_text(
        f"[Globals]\nport={PORT}\nfork=true\nsecurity_layer=tls\nallow_channels=true\n"
        f"certificate={guest.folder}/cert.pem\nkey_file={guest.folder}/key.pem\n"
        "max_bpp=32\nuse_fastpath=both\nbitmap_compression=true\nnew_cursors=true\nautorun=display\n"
        f"[Logging]\nLogFile={guest.folder}/xrdp.log\nLogLevel=INFO\nEnableSyslog=false\n"
        "[Channels]\ncliprdr=true\ndrdynvc=true\n"
        "[display]\nname=display\nlib=libvnc.so\nip=127.0.0.1\nport=5901\nusername=na\n"
        "password=na\nchansrvport=DISPLAY(1)\n"
    )
    guest.start("xrdp-chansrv")
    eventually(lambda: "chansrv" in guest.run("ls", "/run/xrdp/sockdir"))
    return guest.start("xrdp", "--nodaemon", "--config", "xrdp.ini", port=PORT)


def start_typing_pad(guest):
    """Fills the display with an orange terminal, and returns the file that gets what is typed."""
    typed = guest.folder / "typed"
    typed.touch()
    look = "-u8 -bg #ff8000 -geometry 300x100+0+0"
    guest.start("xterm", *look.split(), "-e", "sh", "-c", f"cat >{typed}")
    eventually(lambda: "xterm" in guest.run("xwininfo", "-root", "-children").lower())
    return typed
