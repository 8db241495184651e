// Draws a desktop's booking calendar, and keeps it in step with the GPU picker above it and the forms beside it.
import { addMinutes, dayArrows, draggedTimes, fetchEvents, followPage, sharedOptions, weekArrows, withWallClock } from "./calendar_shared.js";
import { confirmed } from "./confirm_dialog.js";
import { _ } from "./i18n.js";
import { showMessage, showRendered } from "./messages.js";

const element = document.getElementById("calendar");
const form = document.getElementById("booking-form");
const floatingForm = document.getElementById("floating-form");
const picker = document.getElementById("profile");
const { events, now, at, opens } = element.dataset;
const IS_TIME = /^2\d{3}-\d\d-\d\dT\d\d:\d\d/;
const focus = IS_TIME.test(at) ? at : opens;
const DRAFT = "draft";
const UNIT_MINUTES = { minutes: 1, hours: 60, days: 1440 };
let profile = picker.value;
let suggestedDeadline = "";

const floats = () => floatingForm.elements.timing.value === "floating";
const minutesBetween = (start, end) => (Date.parse(`${end}Z`) - Date.parse(`${start}Z`)) / 60000;

// The max time of the chosen GPU's rule. A GPU that the person cannot book has none.
const maxTime = () => Number(picker.selectedOptions[0]?.dataset.maxTime ?? 60);
const defaultMinutes = () => Math.min(60, maxTime());

// Shows the chosen GPU's rule, and puts the choice in the address, where a reload and a refresh find it.
function followPicker() {
  // A refresh that began before the last choice brings back the one before it.
  if ([...picker.options].some((option) => option.value === profile)) picker.value = profile;
  profile = picker.value;
  const { dataset } = picker.selectedOptions[0];
  for (const part of document.querySelectorAll("[data-gpu]")) part.hidden = part.dataset.gpu !== profile;
  for (const id of ["book", "book-floating"]) document.getElementById(id).disabled = !("maxTime" in dataset);
  const address = new URL(location);
  if ("usual" in dataset) address.searchParams.delete("profile");
  else address.searchParams.set("profile", profile);
  if (address.searchParams.get("profile") !== new URLSearchParams(location.search).get("profile")) history.replaceState(history.state, "", address);
  document.querySelector("[data-refresh]").dataset.address = address.pathname + address.search;
}

// Loads the shading of the chosen GPU. An answer for a GPU that is no longer the chosen one is not shown.
async function loadEvents(range) {
  const asked = profile;
  const loaded = await fetchEvents(events, range, { profile });
  return asked === profile ? [...loaded, ...draft()] : loadEvents(range);
}

// Returns a list of at most one event, which shows the times in the form that are not booked yet.
function draft() {
  const [start, end] = floats() ? earliestFloatingTimes() : [form.elements.start.value, form.elements.end.value];
  const times = `${start.slice(11)}–${end.slice(11)}`;
  const event = { id: DRAFT, start, end, title: floats() ? _("Here or later") : _("Not booked yet"), classNames: ["booking-draft"], extendedProps: { times } };
  return start && start < end ? [withWallClock(event)] : [];
}

// Returns the first start and end that the floating form asks for, or empty times if it names no start.
function earliestFloatingTimes() {
  // `elements.length` is the number of fields, so the field of that name is found by its id.
  const minutes = document.getElementById("length").value * UNIT_MINUTES[floatingForm.elements.unit.value];
  const start = floatingForm.elements.not_before.value;
  return IS_TIME.test(start) && minutes > 0 && minutes < 1e6 ? [start, addMinutes(start, minutes)] : ["", ""];
}

function fillFloatingForm(start, end) {
  const minutes = minutesBetween(start, end);
  const unit = minutes % 60 ? "minutes" : "hours";
  floatingForm.elements.not_before.value = start;
  floatingForm.elements.unit.value = unit;
  document.getElementById("length").value = minutes / UNIT_MINUTES[unit];
  suggestDeadline(end);
}

// Suggests 09:00 on the second day after `end`, unless the person has chosen a deadline.
function suggestDeadline(end) {
  const deadline = floatingForm.elements.finish_by;
  if (deadline.value === suggestedDeadline) deadline.value = suggestedDeadline = `${addMinutes(end, 2 * UNIT_MINUTES.days).slice(0, 10)}T09:00`;
}

function drawDraft() {
  // The offers to displace, to wait, to float and to use another GPU were for the old times, so they no longer apply.
  document.querySelectorAll(".offers form:has([name=choice])").forEach((offer) => offer.remove());
  calendar.removeEventById(DRAFT);
  draft().forEach((event) => calendar.addEvent(event));
}

function choose(start, end) {
  form.elements.start.value = start;
  form.elements.end.value = end;
  if (floats()) fillFloatingForm(start, end);
  calendar.unselect();
  drawDraft();
  document.getElementById(floats() ? "book-floating" : "book").focus();
}

async function dragged(drag) {
  const [start, end] = draggedTimes(drag);
  if (drag.event.id === DRAFT) return choose(start, end);
  const body = new URLSearchParams({ start, end, profile, csrf_token: form.elements.csrf_token.value });
  if (drag.event.extendedProps.floatingNote) {
    if (!(await confirmed(_("This booking floats. If you put it here, its time is fixed, and the site no longer moves it."), _("Fix this time")))) return drag.revert();
    body.set("fix", "1");
  }
  // Nothing can be dragged until the events have been loaded again, since a drag counts from the loaded times.
  setSaving(true);
  try {
    const response = await fetch(`${drag.event.extendedProps.url}/drag`, { method: "POST", body, headers: { Accept: "application/json" } });
    const answer = await response.json();
    if (response.ok) {
      showMessage("success", answer.detail);
      return calendar.refetchEvents();
    }
    if (answer.message) showRendered(answer.message);
    else showMessage("danger", answer.fields ? [...Object.values(answer.fields), _("Open the booking to set its time.")].join(" ") : answer.detail);
  } catch {
    showMessage("danger", _("The move was lost, because the site did not answer. Try again."));
  }
  drag.revert();
  setSaving(false);
  // The cause may be that the booking has changed since it was drawn.
  calendar.refetchEvents();
}

function setSaving(saving) {
  element.inert = saving;
  element.setAttribute("aria-busy", saving);
}

function content({ event, timeText }) {
  const line = (className, textContent, title = textContent) => Object.assign(document.createElement("div"), { className, textContent, title });
  if (event.display === "background") return { domNodes: [line("shade-label", event.title)] };
  const times = event.display === "auto" ? event.extendedProps.times : timeText;
  const time = line("ec-event-time", times);
  const { hasOtherGpu, floatingNote } = event.extendedProps;
  const notes = floatingNote ? [line("floating-note", floatingNote)] : [];
  if (floatingNote) time.title = floatingNote;
  if (!hasOtherGpu) return { domNodes: [time, line("ec-event-title", event.title, floatingNote || event.title), ...notes] };
  // A short booking has room for one line, and its place on the calendar already shows its time.
  return { domNodes: [line("ec-event-title other-gpu", event.title, _("%(booking)s. This is not its usual GPU.", { booking: event.title })), time, ...notes] };
}

const calendar = EventCalendar.create(element, {
  ...sharedOptions(element),
  view: innerWidth < 700 ? "timeGridDay" : "timeGridWeek",
  headerToolbar: { start: "today prev,next", center: "title", end: "timeGridDay,timeGridWeek" },
  buttonText: (text) => ({ ...text, today: _("Today"), timeGridDay: _("Day"), timeGridWeek: _("Week") }),
  views: { timeGridDay: { buttonText: dayArrows }, timeGridWeek: { buttonText: weekArrows } },
  date: focus.slice(0, 10),
  // Weeks begin today, since no day before it can be booked.
  firstDay: new Date(now.slice(0, 10)).getUTCDay(),
  height: "max(28rem, 100vh - 15rem)",
  allDaySlot: false,
  scrollTime: `${String(Math.max(0, Math.min(8, focus.slice(11, 13) - 1), focus.slice(11, 13) - 6)).padStart(2, "0")}:00`,
  slotHeight: 22,
  snapDuration: "00:15",
  slotEventOverlap: false,
  dayHeaderFormat: { weekday: "short", day: "numeric" },
  selectLongPressDelay: 300,
  eventSources: [{ events: loadEvents }],
  select: ({ startStr, endStr }) => choose(startStr.slice(0, 16), endStr.slice(0, 16)),
  dateClick: ({ dateStr }) => choose(dateStr.slice(0, 16), addMinutes(dateStr.slice(0, 16), defaultMinutes())),
  loading: (busy) => (busy ? element.setAttribute("aria-busy", true) : setSaving(false)),
  eventDrop: dragged,
  eventResize: dragged,
  eventContent: content,
});

// A new start also sets the end, unless the end still gives an allowed length.
form.addEventListener("change", (event) => {
  const { start, end } = form.elements;
  const typed = minutesBetween(start.value, end.value);
  if (event.target === start && IS_TIME.test(start.value) && !(typed > 0 && typed <= maxTime())) end.value = addMinutes(start.value, defaultMinutes());
  drawDraft();
});
// The floating form starts from the time that was chosen as a fixed one.
document.addEventListener("change", ({ target }) => {
  if (target.form !== floatingForm) return;
  if (target.name === "timing" && floats()) {
    const [start, end] = [form.elements.start.value, form.elements.end.value];
    if (IS_TIME.test(start) && IS_TIME.test(end) && start < end) fillFloatingForm(start, end);
    else suggestDeadline(opens);
  }
  drawDraft();
});
picker.addEventListener("change", () => {
  profile = picker.value;
  // What a refusal offered was for the GPU that was chosen then.
  document.querySelectorAll(".offers").forEach((offers) => offers.remove());
  followPicker();
  calendar.refetchEvents();
});
document.addEventListener("refreshed", followPicker);
followPicker();
followPage(calendar);
