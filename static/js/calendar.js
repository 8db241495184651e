// A desktop's calendar.
import { confirmed } from "./asking.js";
import { fetchEvents, say, sharedOptions, wallClock } from "./calendars.js";

const element = document.getElementById("calendar");
const form = document.getElementById("booking-form");
const { events, now, at, opens, maxTime } = element.dataset;
const IS_TIME = /^2\d{3}-\d\d-\d\dT\d\d:\d\d/;
const focus = IS_TIME.test(at) ? at : opens;
const DRAFT = "draft";
const USUAL_MINUTES = Math.min(60, maxTime);

function later(reading, minutes) {
  return new Date(Date.parse(`${reading}Z`) + minutes * 60000).toISOString().slice(0, 16);
}

function draft() {
  const [start, end] = [form.elements.start.value, form.elements.end.value];
  const times = `${start.slice(11)}–${end.slice(11)}`;
  const event = { id: DRAFT, start, end, title: "Not booked yet", classNames: ["booking-draft"], extendedProps: { times } };
  return start && start < end ? [event] : [];
}

function drawDraft() {
  // The number to be displaced was counted for the old times.
  form.querySelector("[data-for-these-times]")?.remove();
  calendar.removeEventById(DRAFT);
  draft().forEach((event) => calendar.addEvent(event));
}

function choose(start, end) {
  form.elements.start.value = start;
  form.elements.end.value = end;
  calendar.unselect();
  drawDraft();
  document.getElementById("book").focus();
}

async function dragged({ event, revert }, choice = "") {
  const [start, end] = [wallClock(event.start), wallClock(event.end)];
  if (event.id === DRAFT) return choose(start, end);
  const body = new URLSearchParams({ start, end, choice, csrf_token: form.elements.csrf_token.value });
  try {
    const response = await fetch(`${event.extendedProps.url}/drag`, { method: "POST", body, headers: { Accept: "application/json" } });
    const answer = await response.json();
    if (answer.displaces && (await confirmed(answer.detail, "Displace"))) return dragged({ event, revert }, "displace");
    const hint = answer.fields ? `${Object.values(answer.fields).join(" ")} Open the booking to set its time.` : answer.detail;
    say(response.ok ? "success" : "danger", hint);
    if (!response.ok) revert();
  } catch {
    say("danger", "The site did not answer. The calendar shows what is booked.");
  }
  calendar.refetchEvents();
}

function content({ event, timeText }) {
  const line = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent, title: textContent });
  if (event.display === "background") return { domNodes: [line("shade-label", event.title)] };
  const times = event.display === "auto" ? event.extendedProps.times : timeText;
  return { domNodes: [line("ec-event-time", times), line("ec-event-title", event.title)] };
}

const calendar = EventCalendar.create(element, {
  ...sharedOptions(element),
  view: innerWidth < 700 ? "timeGridDay" : "timeGridWeek",
  headerToolbar: { start: "today prev,next", center: "title", end: "timeGridDay,timeGridWeek" },
  buttonText: (text) => ({ ...text, today: "Today", timeGridDay: "Day", timeGridWeek: "Week" }),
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
  eventSources: [{ events: async (range) => [...(await fetchEvents(events, range)), ...draft()] }],
  select: ({ startStr, endStr }) => choose(startStr.slice(0, 16), endStr.slice(0, 16)),
  dateClick: ({ dateStr }) => choose(dateStr.slice(0, 16), later(dateStr.slice(0, 16), USUAL_MINUTES)),
  eventDrop: (drop) => dragged(drop),
  eventResize: (resize) => dragged(resize),
  eventContent: content,
});

// An end follows its start, so that one time is enough to type.
form.addEventListener("change", (event) => {
  const { start, end } = form.elements;
  const typed = (Date.parse(`${end.value}Z`) - Date.parse(`${start.value}Z`)) / 60000;
  if (event.target === start && IS_TIME.test(start.value) && !(typed > 0 && typed <= maxTime)) end.value = later(start.value, USUAL_MINUTES);
  drawDraft();
});
setInterval(() => document.hidden || element.querySelector(".ec-dragging, .ec-selecting") || calendar.refetchEvents(), 60000);
