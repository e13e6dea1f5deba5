// The rating form: cases in random order, without their scores, and a download of the ratings.
"use strict";

/** @typedef {Record<string, Record<string, number | string>>} Ratings By row, then by metric. */

/**
 * @param {HTMLElement} panel
 * @param {ExplorerRow[]} rows
 * @param {RatingForm} form
 */
function initRatingForm(panel, rows, form) {
  const [back, next, download] = [".back", ".next", ".download"].map((name) =>
    requireElement(panel, name, HTMLButtonElement),
  );
  const sheet = requireElement(panel, ".sheet", HTMLElement);
  const ratings = loadRatings(form.key);
  /** @param {number} row */
  const isRated = (row) => form.scales.some(({ metric }) => ratings[row]?.[metric] !== undefined);
  let position = Math.max(0, form.order.findIndex((row) => !isRated(row)));

  // An unrated case cannot be skipped, because skipping would bias the random sample.
  function updateControls() {
    const count = form.order.filter(isRated).length;
    requireElement(panel, "[role=status]", HTMLElement).textContent =
      `Case ${position + 1} of ${form.order.length}. ${count} rated.`;
    back.disabled = position === 0;
    next.disabled = !isRated(form.order[position]) || position === form.order.length - 1;
    download.disabled = count === 0;
  }

  /** @param {RatingScale} scale */
  function drawScale({ metric, description, choices }) {
    const row = form.order[position];
    const buttons = choices.map(([label, value]) => {
      const radio = createElement("input", "");
      Object.assign(radio, { type: "radio", name: `${panel.id} ${metric}` });
      radio.checked = ratings[row]?.[metric] === value;
      radio.addEventListener("change", () => {
        ratings[row] = { ...ratings[row], [metric]: value };
        saveRatings(form.key, ratings);
        updateControls();
      });
      return createElement("label", "", radio, label);
    });
    const legend = createElement("legend", "", createElement("b", "", metric), ` ${description}`);
    return createElement("fieldset", "", legend, ...buttons);
  }

  /** @param {number} step */
  function showCase(step) {
    position += step;
    const { inputs, references, answers } = rows[form.order[position]];
    const outputs = answers[0].outputs.filter(({ style }) => style !== "before");
    const passages = [...inputs, ...references, ...outputs].map((passage) => {
      const label = passage.style === "after" ? "Output" : passage.label;
      return drawPassage({ ...passage, label, segments: [passage.segments.join("")] });
    });
    sheet.replaceChildren(...passages, ...form.scales.map(drawScale));
    if (step) sheet.focus();
    updateControls();
  }

  back.addEventListener("click", () => showCase(-1));
  next.addEventListener("click", () => showCase(+1));
  download.addEventListener("click", () => {
    const lines = rows.flatMap((row, i) =>
      answeredRows.has(i) ? [`${JSON.stringify(toRatedCase(row, ratings[i]))}\n`] : [],
    );
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    Object.assign(createElement("a", ""), { href, download: "rated-cases.jsonl" }).click();
  });
  const answeredRows = new Set(form.order);
  showCase(0);
  panel.hidden = false;
}

/**
 * Convert `row` to a suite's case. The output is included, because the rating applies to it.
 * @param {ExplorerRow} row
 * @param {Ratings[string]} rating
 */
function toRatedCase(row, rating = {}) {
  /** @type {Record<string, unknown>} */
  const texts = {};
  /** @type {string[]} */
  const contexts = [];
  for (const { field, segments } of [...row.inputs, ...row.references, ...row.answers[0].outputs]) {
    if (field === "contexts") contexts.push(segments.join(""));
    if (field) texts[field] = field === "contexts" ? contexts : segments.join("");
  }
  const [first] = Object.values(rating);
  const existing = typeof row.case_fields.human === "object" ? row.case_fields.human : {};
  // A pairwise choice is stored as a string. Numeric ratings are keyed by metric name.
  const human = typeof first === "number" ? { ...existing, ...rating } : (first ?? row.case_fields.human);
  return { id: row.id, ...texts, ...row.case_fields, human };
}

/**
 * Return the ratings saved under `key`, or none if localStorage is unavailable.
 * @param {string} key
 * @returns {Ratings}
 */
function loadRatings(key) {
  try {
    return JSON.parse(localStorage.getItem(key) ?? "{}");
  } catch {
    return {};
  }
}

/**
 * @param {string} key
 * @param {Ratings} ratings
 */
function saveRatings(key, ratings) {
  try {
    localStorage.setItem(key, JSON.stringify(ratings));
  } catch {
    window.onbeforeunload = (event) => event.preventDefault();
  }
}
