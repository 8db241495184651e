// Shows a shell in the desktop. web/remote/streams/terminal.py describes the messages.
import { FitAddon } from "../vendor/xterm/addon-fit.js";
import { Terminal } from "../vendor/xterm/xterm.js";
import { _ } from "./i18n.js";
import { showMessage } from "./messages.js";
import { SITE_LOST, showConnected, stayConnected } from "./ssh_cover.js";

const page = document.getElementById("console");
const area = document.getElementById("terminal");
const clipboard = document.getElementById("clipboard");
const controlKey = document.querySelector("[data-key=control]");
const address = new URL(page.dataset.socket, location.href);
address.protocol = location.protocol === "https:" ? "wss:" : "ws:";
const LONGEST_PASTE_BYTES = 1_000_000;
const CRAMPED_PIXELS = 480;
const ARROWS = { up: "A", down: "B", right: "C", left: "D" };
// These turn off what a program that was cut off may have left on, such as reports of the mouse.
const RESET_MODES = "\x1b[!p\x1b[?1000l";
const LEAVE_FULL_SCREEN = "\x1b[?1049l";

Terminal.strings.promptLabel = _("Terminal input");
const terminal = new Terminal({
  cursorBlink: true,
  fontFamily: 'ui-monospace, "Cascadia Mono", Menlo, Consolas, "DejaVu Sans Mono", "Liberation Mono", monospace',
  fontSize: innerWidth < 576 ? 13 : 15,
  minimumContrastRatio: 4.5,
  scrollback: 10000,
  theme: { background: "#0b1120", foreground: "#e5e7eb", selectionBackground: "#3b82f680" },
});
const fit = new FitAddon();
terminal.loadAddon(fit);
terminal.open(area);
fit.fit();

// This is null unless a shell is running.
let shell = null;
let hadShell = false;

const sendSize = (socket) => socket?.send(JSON.stringify({ size: [terminal.cols, terminal.rows] }));

function say(text) {
  const leave = terminal.buffer.active.type === "alternate" ? LEAVE_FULL_SCREEN : "";
  terminal.write(`${leave}${RESET_MODES}\r\n\x1b[33m${text}\x1b[0m\r\n`);
}

function enterPressed() {
  return new Promise((resolve) => {
    const listener = terminal.onData((keys) => {
      if (!/[\r\n]/.test(keys)) return;
      listener.dispose();
      resolve();
    });
  });
}

// Resolves when the WebSocket has closed, with the last thing that the site said.
function runShell() {
  const socket = Object.assign(new WebSocket(address), { binaryType: "arraybuffer" });
  let last = {};
  socket.onopen = () => sendSize(socket);
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") {
      const acknowledge = () => socket === shell && socket.send(JSON.stringify({ shown: data.byteLength }));
      return terminal.write(new Uint8Array(data), acknowledge);
    }
    last = JSON.parse(data);
    if (!last.ready) return;
    if (hadShell) say(_("The connection was lost. This is a new shell."));
    [shell, hadShell] = [socket, true];
    sendSize(shell);
    showConnected();
    terminal.focus();
  };
  return new Promise((resolve) => (socket.onclose = () => resolve(last)));
}

async function connect() {
  const { exited, problem } = await runShell();
  shell = null;
  if (!exited) return problem ?? SITE_LOST;
  hadShell = false;
  say(_("The shell has ended. Press Enter for a new one."));
  await enterPressed();
}

terminal.onData((text) => {
  if (controlKey.ariaPressed === "true" && text.length === 1) {
    controlKey.ariaPressed = "false";
    if (/[ @-_a-z]/.test(text)) text = String.fromCharCode(text.charCodeAt(0) & 31);
  }
  const bytes = new TextEncoder().encode(text);
  if (bytes.length <= LONGEST_PASTE_BYTES) return shell?.send(bytes);
  showMessage("danger", _("Nothing was pasted, because the text is over 1 MB. Upload it as a file instead."));
  terminal.focus();
});
terminal.onBinary((text) => shell?.send(Uint8Array.from(text, (letter) => letter.charCodeAt(0))));
terminal.onResize(() => sendSize(shell));
new ResizeObserver(() => fit.fit()).observe(area);

// A phone's keyboard covers the page instead of shrinking it.
visualViewport.addEventListener("resize", () => {
  page.style.height = `${visualViewport.height * visualViewport.scale}px`;
  page.toggleAttribute("data-cramped", page.offsetHeight < CRAMPED_PIXELS);
  if (visualViewport.scale === 1) scrollTo(0, 0);
});

// xterm.js does not scroll under a finger by itself.
let touchedRow = 0;
const rowAt = (event) => Math.round((event.clientY / area.clientHeight) * terminal.rows);
area.addEventListener("pointerdown", (event) => {
  touchedRow = rowAt(event);
  // The touched row is replaced as the text scrolls, and its events would end with it.
  if (event.pointerType === "touch") area.setPointerCapture(event.pointerId);
});
area.addEventListener("pointermove", (event) => {
  if (event.pointerType !== "touch") return;
  terminal.scrollLines(touchedRow - rowAt(event));
  touchedRow = rowAt(event);
});
area.addEventListener("click", () => terminal.focus());

// Ctrl+V pastes, and Ctrl+C copies while text is selected. A Mac has its Command key for both.
terminal.attachCustomKeyEventHandler((event) => {
  if (event.type !== "keydown" || !event.ctrlKey || event.altKey || /Mac/.test(navigator.platform)) return true;
  const key = event.key.toLowerCase();
  if (key === "v") return false;
  if (key !== "c" || !(event.shiftKey || terminal.hasSelection())) return true;
  event.preventDefault();
  // Unlike navigator.clipboard, this also works on a site that is served over plain HTTP.
  document.execCommand("copy");
  terminal.clearSelection();
  return false;
});

// A finger cannot select text in the terminal itself, so the dialog shows it in a plain field.
function openClipboard() {
  const buffer = terminal.buffer.active;
  const lines = Array.from({ length: buffer.length }, (_line, row) => buffer.getLine(row));
  const field = document.getElementById("terminal-text");
  field.value = lines.map((line) => (line.isWrapped ? "" : "\n") + line.translateToString(true)).join("").trim();
  clipboard.returnValue = "";
  clipboard.showModal();
  field.scrollTop = field.scrollHeight;
}

clipboard.addEventListener("close", () => {
  const field = document.getElementById("pasted-text");
  if (clipboard.returnValue === "send") terminal.paste(field.value);
  field.value = "";
  terminal.focus();
});

const keys = document.getElementById("terminal-keys");
// The terminal keeps the focus, or a phone would put its keyboard away.
keys.addEventListener("mousedown", (event) => event.preventDefault());
keys.addEventListener("click", (event) => {
  const key = event.target.closest("[data-key]")?.dataset.key;
  if (key === "clipboard") return openClipboard();
  if (key === "control") controlKey.ariaPressed = String(controlKey.ariaPressed !== "true");
  else if (key in ARROWS) terminal.input(`\x1b${terminal.modes.applicationCursorKeysMode ? "O" : "["}${ARROWS[key]}`);
  else if (key) terminal.input({ escape: "\x1b", tab: "\t" }[key]);
  terminal.focus();
});

stayConnected(connect);
