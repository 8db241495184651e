// Browses the desktop's files. The address's fragment names the folder, so reloading and Back work.
//
// Every path here is percent-encoded, because a name in the desktop need not be valid text.
import { confirmed } from "./confirm_dialog.js";
import { encoded, send, sizeInWords } from "./file_requests.js";
import { chosenItems, droppedItems, stopUploads, upload } from "./file_uploads.js";
import { _, locale, ngettext, pgettext } from "./i18n.js";
import { showMessage } from "./messages.js";
import { isPowered, showConnected, stayConnected } from "./ssh_cover.js";

const byId = (id) => document.getElementById(id);
const page = byId("console");
const { routes, zone } = page.dataset;
const ROWS_AT_ONCE = 200;
const RELOAD_MS = 700;
const names = new Intl.Collator(locale, { numeric: true });
const times = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short", timeZone: zone });
const ORDERS = {
  name: (a, b) => names.compare(a.name, b.name),
  size: (a, b) => (a.kind === "folder" ? 0 : a.size - b.size) || ORDERS.name(a, b),
  modified: (a, b) => a.modified - b.modified || ORDERS.name(a, b),
};

let places = null;
// This is the listing that is shown, and null if the folder could not be opened.
let listing = null;
let order = { by: "name", sign: 1 };
let rowCount = ROWS_AT_ONCE;
let loading = null;
let reloadTimer = null;
let onLost = () => {};

// Someone may have typed the fragment, so whatever has a meaning in a query is encoded.
const wantedPath = () => location.hash.slice(1).replace(/[&+#;]/g, encodeURIComponent) || places.home;
const pathOf = (entry) => `${listing.path.replace(/\/$/, "")}/${entry.part}`;

function decoded(part) {
  const bytes = part.replace(/%([0-9a-f]{2})/gi, (_match, hex) => String.fromCharCode(parseInt(hex, 16)));
  return new TextDecoder().decode(Uint8Array.from(bytes, (letter) => letter.charCodeAt(0))).replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");
}

function drawCrumbs(path) {
  const [label, top] = [[pgettext("folder", "Home"), places.home], [_("Data disk"), places.data]].find(([, top]) => top && `${path}/`.startsWith(`${top}/`)) ?? ["/", ""];
  const parts = path.slice(top.length).split("/").filter(Boolean);
  const crumbs = [[label, top || "/"], ...parts.map((part, at) => [decoded(part), [top, ...parts.slice(0, at + 1)].join("/")])];
  const items = crumbs.map(([text, target], at) => {
    const link = Object.assign(document.createElement("a"), { textContent: text, href: `#${target}`, title: decoded(target) });
    if (at === parts.length) link.ariaCurrent = "page";
    const item = document.createElement("li");
    item.append(link);
    return item;
  });
  byId("crumbs").replaceChildren(...items);
}

function rowOf(entry) {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  const link = row.querySelector("a");
  const path = pathOf(entry);
  row.subject = { ...entry, path };
  link.dataset.kind = entry.kind;
  link.title = link.firstElementChild.textContent = entry.name;
  link.prepend(byId("kinds").content.querySelector(`[data-kind=${entry.kind}] svg`).cloneNode(true));
  if (entry.linked) link.append(Object.assign(document.createElement("small"), { textContent: _("link") }));
  if (entry.kind === "file") [link.href, link.dataset.action] = [`${routes}/download?path=${path}`, "download"];
  else if (entry.kind !== "special") link.href = `#${path}`;
  row.cells[1].textContent = entry.kind === "file" ? sizeInWords(entry.size) : "";
  row.cells[2].textContent = entry.modified ? times.format(entry.modified * 1000) : "";
  for (const button of row.querySelectorAll("button")) button.ariaLabel = `${button.title} ${entry.name}`;
  if (entry.kind === "special") row.querySelector("button").remove();
  return row;
}

function drawRows() {
  const words = byId("filter").value.trim().toLowerCase();
  const all = listing?.entries ?? [];
  const visible = all.filter((entry) => byId("show-hidden").checked || !entry.name.startsWith("."));
  const matching = visible.filter((entry) => entry.name.toLowerCase().includes(words));
  matching.sort((a, b) => (b.kind === "folder") - (a.kind === "folder") || order.sign * ORDERS[order.by](a, b));
  const focused = byId("rows").contains(document.activeElement) && document.activeElement;
  byId("rows").replaceChildren(...matching.slice(0, rowCount).map(rowOf));
  if (focused) [...byId("rows").querySelectorAll("a, button")].find((control) => control.isEqualNode(focused))?.focus({ preventScroll: true });
  byId("table").hidden = !matching.length;
  byId("more").hidden = matching.length <= rowCount;
  byId("nothing").hidden = !listing || visible.length > 0;
  byId("no-match").hidden = !visible.length || matching.length > 0;
  byId("unreadable").hidden = Boolean(listing);
  for (const button of document.querySelectorAll(".files-head button")) button.disabled = !listing;
  for (const heading of document.querySelectorAll("[data-sort]")) {
    heading.ariaSort = heading.dataset.sort !== order.by ? null : order.sign > 0 ? "ascending" : "descending";
  }
  const facts = listing && [
    listing.complete
      ? ngettext("%(num)s item", "%(num)s items", visible.length)
      : ngettext("Only %(num)s item of this folder can be listed", "Only %(num)s items of this folder can be listed", all.length),
    all.length > visible.length && ngettext("%(num)s hidden", "%(num)s hidden", all.length - visible.length),
    listing.free !== null && _("%(size)s free", { size: sizeInWords(listing.free) }),
  ];
  byId("summary").textContent = facts?.filter(Boolean).join(" · ") ?? "";
}

// Shows the folder that the address names. A failure that is not the folder's own goes to the cover.
async function load() {
  if (!places) return;
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const path = wantedPath();
  try {
    listing = await send("GET", `${routes}/list?path=${path}`, { signal });
  } catch (error) {
    if (signal.aborted) return;
    // Only this folder may hang, as one on a lost network drive does, so the others stay in reach.
    if (error.status >= 500 && error.code !== "bad_answer") return onLost(error);
    listing = null;
    byId("unreadable").querySelector(".empty-subtitle").textContent = error.message;
  }
  loading = null;
  byId("list").ariaBusy = "false";
  drawCrumbs(listing?.path ?? path);
  drawRows();
}

function reloadSoon() {
  reloadTimer ??= setTimeout(() => {
    reloadTimer = null;
    loading ? reloadSoon() : load();
  }, RELOAD_MS);
}

async function connect() {
  const lost = new Promise((resolve) => (onLost = resolve));
  try {
    places = await send("GET", `${routes}/places`);
  } catch (error) {
    return error;
  }
  Object.assign(byId("data-disk"), { hidden: !places.data, href: `#${places.data}` });
  [byId("table").hidden, byId("list").ariaBusy] = [!listing, "true"];
  showConnected();
  load();
  const problem = await lost;
  loading?.abort();
  places = loading = null;
  return problem;
}

// Asks for a name until `save` accepts it, or the person gives up.
function askForName(label, action, name, save) {
  const dialog = byId("name-dialog");
  const field = byId("name");
  [byId("name-label").textContent, byId("name-save").textContent, field.value] = [label, action, name];
  byId("name-problem").textContent = "";
  byId("name-cancel").onclick = () => dialog.close();
  field.form.onsubmit = async (event) => {
    event.preventDefault();
    byId("name-save").disabled = true;
    try {
      if (field.value !== name) await save(encoded(field.value.trim()));
      dialog.close();
      load();
    } catch (error) {
      byId("name-problem").textContent = error.message;
      field.focus();
    }
    byId("name-save").disabled = false;
  };
  dialog.showModal();
  field.setSelectionRange(0, name.lastIndexOf(".") > 0 ? name.lastIndexOf(".") : name.length);
}

function deletionQuestion({ name, kind, linked }) {
  if (linked) return _("Delete the link “%(name)s”? What it points to is kept.", { name });
  if (kind === "folder") return _("Delete “%(name)s” and all that it holds? This cannot be undone.", { name });
  return _("Delete “%(name)s”? This cannot be undone.", { name });
}

const ACTIONS = {
  // The browser's own list of downloads shows the progress, and says if one breaks.
  async download({ path, name }) {
    const address = `${routes}/download?path=${path}`;
    const folder = await send("GET", `${address}&check`);
    Object.assign(document.createElement("a"), { href: address, download: "" }).click();
    if (!folder?.left_out) return;
    const warning = ngettext(
      "The archive of “%(name)s” leaves out %(num)s item. Its file “%(list)s” says which, and why.",
      "The archive of “%(name)s” leaves out %(num)s items. Its file “%(list)s” says which, and why.",
      folder.left_out,
      { name, list: folder.list_name },
    );
    showMessage("warning", warning);
  },
  rename({ path, name }) {
    askForName(_("New name for “%(name)s”", { name }), _("Rename"), name, (chosen) => send("POST", `${routes}/rename?path=${path}&name=${chosen}`));
  },
  async delete(entry) {
    if (!(await confirmed(deletionQuestion(entry), _("Delete")))) return;
    await send("POST", `${routes}/delete?path=${entry.path}`);
    await load();
  },
};

byId("rows").addEventListener("click", async (event) => {
  const control = event.target.closest("[data-action]");
  if (!control) return;
  event.preventDefault();
  const row = control.closest("tr");
  if (row.ariaBusy) return;
  row.ariaBusy = "true";
  byId("messages").replaceChildren();
  try {
    await ACTIONS[control.dataset.action](row.subject);
  } catch (error) {
    showMessage("danger", error.message);
    load();
  }
  row.ariaBusy = null;
});

byId("new-folder").addEventListener("click", () => {
  const { path } = listing;
  askForName(_("Name of the new folder"), _("Create"), "", (name) => send("POST", `${routes}/folder?path=${path}&name=${name}`));
});

for (const button of document.querySelectorAll("[data-choose]")) {
  const field = byId(button.dataset.choose);
  button.addEventListener("click", () => field.click());
  field.addEventListener("change", () => {
    upload(listing?.path ?? wantedPath(), chosenItems(field.files), reloadSoon);
    field.value = "";
  });
}

// A file that is dropped anywhere else would make the browser leave the page, to show that file.
const takesDrops = (event) => listing && page.dataset.link === "connected" && event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  event.preventDefault();
  event.dataTransfer.dropEffect = takesDrops(event) ? "copy" : "none";
  byId("screen").toggleAttribute("data-dragging", Boolean(takesDrops(event)));
});
addEventListener("dragleave", (event) => event.relatedTarget || byId("screen").removeAttribute("data-dragging"));
addEventListener("drop", async (event) => {
  event.preventDefault();
  byId("screen").removeAttribute("data-dragging");
  if (takesDrops(event)) upload(listing.path, await droppedItems(event.dataTransfer), reloadSoon);
});

byId("table").tHead.addEventListener("click", (event) => {
  const by = event.target.closest("[data-sort]")?.dataset.sort;
  if (!by) return;
  order = { by, sign: by === order.by ? -order.sign : by === "name" ? 1 : -1 };
  drawRows();
});

function showMore() {
  const rows = byId("rows").rows.length;
  rowCount = rows + ROWS_AT_ONCE;
  drawRows();
}
byId("more").addEventListener("click", showMore);
new IntersectionObserver(([more]) => more.isIntersecting && showMore()).observe(byId("more"));

byId("filter").addEventListener("input", () => {
  rowCount = ROWS_AT_ONCE;
  drawRows();
});
byId("show-hidden").checked = localStorage.getItem("files-hidden") === "shown";
byId("show-hidden").addEventListener("change", (event) => {
  localStorage.setItem("files-hidden", event.target.checked ? "shown" : "hidden");
  drawRows();
});

addEventListener("hashchange", () => {
  [byId("filter").value, byId("list").scrollTop, byId("list").ariaBusy, rowCount] = ["", 0, "true", ROWS_AT_ONCE];
  byId("messages").replaceChildren();
  load();
});

// Files change behind the page, most often in the terminal in another tab.
addEventListener("focus", reloadSoon);
document.addEventListener("refreshed", () => {
  if (isPowered()) return;
  stopUploads(_("The desktop went off."));
  onLost();
});

stayConnected(connect);
