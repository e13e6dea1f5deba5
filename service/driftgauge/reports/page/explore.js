// Search, filters and sorting over every case of an evaluation.
"use strict";

const INITIAL_ROW_COUNT = 15;
const PAGE_ROW_COUNT = 100;
const FLAGS = [
  ["Failing", "failing"],
  ["Worse than the baseline", "worse"],
  ["Better than the baseline", "better"],
  ["Unscored", "unscored"],
];
const SORT_ORDERS = [
  ["Worst first", "-1"],
  ["Best first", "1"],
  ["As in the test", "0"],
];

/** @param {ExplorerAnswer} answer */
const getFlags = (answer) => answer.scores.flatMap(({ flags }) => flags);
/** @param {string[]} names */
const buildOptions = (names) => [["All", ""], ...names.map((name) => [name, name])];

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @param {string[][]} options Pairs of label and value.
 */
function addSelect(form, name, options) {
  const select = createElement("select", "");
  for (const [text, value] of options) select.add(new Option(escapeControlCharacters(text), value));
  const label = createElement("label", "", name);
  label.htmlFor = select.id = `${form.elements[0].id}-${form.length}`;
  form.append(createElement("div", "", label, select));
  return select;
}

/**
 * Join all strings and numbers in `value`.
 * @param {unknown} value
 * @returns {string}
 */
function flattenToText(value) {
  if (value === null) return "";
  return typeof value === "object" ? Object.values(value).map(flattenToText).join("\n") : String(value);
}

/** @param {ExplorerRow} row */
function buildSearchText({ id, facets, inputs, references, answers }) {
  const passages = [...inputs, ...references, ...answers.flatMap(({ outputs }) => outputs)];
  const evidence = answers.map(({ error, scores }) => [error, scores.map((score) => score.evidence)]);
  return [id, flattenToText([facets, evidence]), ...passages.map(({ segments }) => segments.join(""))]
    .join("\n")
    .toLowerCase();
}

/** @param {HTMLElement} section */
function initExplorer(section) {
  /** @type {ExplorerData} */
  const data = JSON.parse(requireElement(section, "script", HTMLScriptElement).text);
  const form = requireElement(section, "form", HTMLFormElement);
  const search = requireElement(form, "input", HTMLInputElement);
  const filterOptions = Object.entries(data.row_filters).map(([key, { label }]) => [label, key]);
  const flags = new Set(data.rows.flatMap(({ answers }) => answers.flatMap(getFlags)));
  const flagged = FLAGS.filter(([, flag]) => flag === "failing" || flags.has(flag));
  const show = addSelect(form, "Show", [["All", ""], ...flagged, ...filterOptions]);
  const scorer = addSelect(form, "Scorer", buildOptions(Object.keys(data.metrics)));
  const facets = Object.entries(data.facets).map(([name, values]) => ({
    name,
    select: addSelect(form, name[0].toUpperCase() + name.slice(1), buildOptions(values)),
  }));
  const sort = addSelect(form, "Sort", SORT_ORDERS);
  const list = requireElement(section, ".cases", HTMLElement);
  const more = requireElement(section, ".more", HTMLButtonElement);
  /** @type {string[]} */
  const texts = [];
  /** @param {number} i */
  const getSearchText = (i) => (texts[i] ??= buildSearchText(data.rows[i]));
  /** @type {number[]} */
  let matchingIndexes = [];

  /** @param {ExplorerRow} row */
  const getSelectedScores = (row) =>
    row.answers.flatMap(({ scores }) => scores.filter((s) => !scorer.value || s.metric === scorer.value));

  /** Return the severity of `row`, on the selected scorer if any. @param {ExplorerRow} row */
  function getSeverity(row) {
    if (!scorer.value) return row.severity;
    const values = getSelectedScores(row).flatMap(({ value }) => value ?? []);
    return (data.metrics[scorer.value].regression_sign * values.reduce((a, b) => a + b, 0)) / values.length;
  }

  function applyFilters() {
    const rowFilter = data.row_filters[show.value];
    const flag = rowFilter ? "" : show.value;
    const query = search.value.trim().toLowerCase();
    const activeFacets = facets.filter(({ select }) => select.selectedIndex);
    matchingIndexes = (rowFilter?.rows ?? [...data.rows.keys()]).filter((i) => {
      const row = data.rows[i];
      return (
        activeFacets.every(({ name, select }) => row.facets[name] === select.value) &&
        (!(flag || scorer.value) || getSelectedScores(row).some((s) => !flag || s.flags.includes(flag))) &&
        (!query || getSearchText(i).includes(query))
      );
    });
    const sign = Number(sort.value);
    // A row without a score comes last in both sort directions.
    const keys = new Map(matchingIndexes.map((i) => [i, sign && sign * getSeverity(data.rows[i])]));
    /** @param {number} i */
    const getSortKey = (i) => (Number.isNaN(keys.get(i)) ? Infinity : (keys.get(i) ?? 0));
    matchingIndexes.sort((a, b) => getSortKey(a) - getSortKey(b) || a - b);
    const [count, all] = [matchingIndexes, data.rows].map(({ length }) => length.toLocaleString("en"));
    requireElement(section, ".count", HTMLElement).textContent = `${count} of ${all} ${data.item_noun}s`;
    list.replaceChildren();
    appendRows(INITIAL_ROW_COUNT);
  }

  /** @param {number} count */
  function appendRows(count) {
    const rows = matchingIndexes.slice(list.childElementCount, list.childElementCount + count);
    const rowNodes = rows.map((i) => drawRow(data.rows[i], data, scorer.value || data.primary_metric));
    list.append(...rowNodes);
    more.hidden = list.childElementCount === matchingIndexes.length;
    return rowNodes;
  }

  form.addEventListener("input", applyFilters);
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", () => appendRows(PAGE_ROW_COUNT)[0].querySelector("summary")?.focus());
  for (const link of document.querySelectorAll(`a[href="#${section.id}"][data-shortlist]`)) {
    link.addEventListener("click", () => {
      form.reset();
      show.value = link.getAttribute("data-shortlist") ?? "";
      scorer.value = data.row_filters[show.value].metric;
      applyFilters();
    });
  }
  applyFilters();
  requireElement(section, ".unscripted", HTMLElement).remove();
  requireElement(section, ".scripted", HTMLElement).hidden = false;
  if (data.rating_form) {
    initRatingForm(requireElement(section, ".rating", HTMLElement), data.rows, data.rating_form);
  }
  setTimeout(() => data.rows.forEach((_, i) => getSearchText(i)), 50); // prebuild the search index
}

for (const section of document.querySelectorAll("section")) {
  if (section.classList.contains("explorer")) initExplorer(section);
}
