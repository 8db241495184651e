// Shows an example of what a rule's numbers mean, while they are typed.
import { _, formatNumber, ngettext } from "./i18n.js";

const form = document.getElementById("rule-form");
const BOOKED_AT = 17 * 60;

function clock(minutes) {
  const two = (number) => String(number).padStart(2, "0");
  const days = Math.floor(minutes / 1440);
  const time = `${two(Math.floor(minutes / 60) % 24)}:${two(minutes % 60)}`;
  if (days === 0) return time;
  return days === 1 ? _("%(time)s the next day", { time }) : ngettext("%(time)s, %(num)s day later", "%(time)s, %(num)s days later", days, { time });
}

function explain() {
  const [forbid, max, items] = ["forbid_time", "max_time", "max_items"].map((name) => form.elements[name].valueAsNumber);
  const known = [forbid, max, items].every((number) => Number.isInteger(number) && number >= 0);
  document.getElementById("example").textContent = known
    ? _("Booked at 17:00, the earliest start is %(start)s, and that booking ends by %(end)s. All of the rule's people together run at most %(items)s at once.", {
        start: clock(BOOKED_AT + forbid),
        end: clock(BOOKED_AT + forbid + max),
        items: formatNumber(items),
      })
    : _("Fill in the numbers to see an example.");
}

form.addEventListener("input", explain);
explain();
