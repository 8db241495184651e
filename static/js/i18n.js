// Translates the scripts' messages. base/shell.html loads the catalogue of the page's language first.
const catalogue = window.translations ?? {};
const language = document.documentElement.lang;

// This is the locale for dates and numbers. The site's English is British, with 24-hour times.
export const locale = language === "en" ? "en-GB" : language;

const plurals = new Intl.PluralRules(locale);
// A catalogue lists a language's plural forms in this order.
const CATEGORIES = ["zero", "one", "two", "few", "many", "other"]
  .filter((category) => plurals.resolvedOptions().pluralCategories.includes(category));

const fill = (wording, values) => wording.replace(/%%|%\((\w+)\)s/g, (_match, name) => (name ? values[name] : "%"));

export const formatNumber = (number, decimals = 0) => number.toLocaleString(locale, { maximumFractionDigits: decimals });

// Translates a message, and fills in its %(name)s placeholders.
export const _ = (message, values = {}) => fill(catalogue[message] || message, values);

// Translates a message that has another meaning in another context.
export const pgettext = (context, message, values = {}) => fill(catalogue[`${context}\x04${message}`] || message, values);

// Translates the form of a message that suits the number. %(num)s stands for that number.
export const ngettext = (singular, plural, number, values = {}) => {
  const forms = catalogue[singular] ?? [];
  const form = forms[Math.min(CATEGORIES.indexOf(plurals.select(number)), forms.length - 1)];
  return fill(form || (number === 1 ? singular : plural), { num: formatNumber(number), ...values });
};
