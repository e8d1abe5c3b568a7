// DOM helpers. Text is never assigned to innerHTML.

export const $ = (selector) => document.querySelector(selector);
export const queryAll = (selector) => document.querySelectorAll(selector);

export const formatNumber = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export function buildElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

export function setText(selector, text) {
  for (const element of queryAll(selector)) if (element.textContent !== text) element.textContent = text;
}

export function onSubmit(form, handler) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handler(event.submitter, form);
  });
}
