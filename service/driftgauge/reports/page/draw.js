// Renders one case. All text is inserted as text nodes, so it is never parsed as markup.
"use strict";

// Control characters, line separators and bidirectional overrides.
const UNPRINTABLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const MAX_SUMMARY_SCORES = 3;
const MAX_SUMMARY_CANDIDATES = 6;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string | null | false)} children
 */
function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) {
    if (child) node.append(typeof child === "string" ? escapeControlCharacters(child) : child);
  }
  return node;
}

/** @param {string} text */
function escapeControlCharacters(text) {
  return text.replace(UNPRINTABLE, (match) => {
    const code = match.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/**
 * @template {Element} ElementType
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => ElementType} elementType
 */
function requireElement(parent, selector, elementType) {
  const match = parent.querySelector(selector);
  if (match instanceof elementType) return match;
  throw new Error(`The page has no ${selector}.`);
}

/** @param {Passage} passage */
function drawPassage({ label, segments, style }) {
  const mark = style === "before" || style === "wrong" ? "del" : "ins";
  const text = createElement("div", "text");
  segments.forEach((segment, i) => text.append(i % 2 ? createElement(mark, "", segment) : escapeControlCharacters(segment)));
  if (!segments.join("")) text.append(createElement("i", "faint", "empty"));
  return createElement("div", `passage ${style}`, createElement("div", "label", label), text);
}

/**
 * Render a scorer's evidence, which may be any JSON value.
 * @param {unknown} value
 * @returns {Node}
 */
function drawEvidence(value) {
  if (value === null || typeof value !== "object") {
    const text = typeof value === "boolean" ? (value ? "yes" : "no") : String(value ?? "none");
    return createElement("span", "text", text);
  }
  if (Array.isArray(value)) {
    if (value.length === 1) return drawEvidence(value[0]);
    if (value.every((item) => typeof item === "number")) return drawEvidence(value.join(", ") || null);
    return createElement("ol", "", ...value.map((item) => createElement("li", "", drawEvidence(item))));
  }
  // A judge's steps are the same for every case, so they come last.
  const ordered = Object.entries(value).sort(([a], [b]) => +(a === "steps") - +(b === "steps"));
  const entries = ordered.flatMap(([name, child]) => [
    createElement("dt", "", name.replaceAll("_", " ")),
    createElement("dd", "", drawEvidence(child)),
  ]);
  return createElement("dl", "", ...entries);
}

/**
 * @param {ExplorerScore} score
 * @param {string} name
 */
function drawChip(score, name) {
  const sign = score.flags.includes("failing") ? "✗ " : "";
  return createElement("span", `chip ${score.flags.join(" ")}`, `${sign}${name} `, createElement("b", "", score.text));
}

/**
 * Return whether `score` is an unflagged duration, token count or cost.
 * @param {ExplorerScore} score
 * @param {ExplorerData} data
 */
const isUsage = (score, data) => data.metrics[score.metric]?.is_usage && !score.flags.length;

/**
 * @param {ExplorerAnswer} answer
 * @param {ExplorerData} data
 */
function drawAnswer({ name, outputs, scores, error }, data) {
  const usage = scores.filter((score) => isUsage(score, data));
  const scoreNodes = scores.filter((score) => !usage.includes(score)).map((score) =>
    createElement(
      "div",
      "score",
      drawChip(score, score.metric),
      !name && createElement("span", "faint", ` ${data.metrics[score.metric]?.description ?? ""}`),
      score.evidence !== null && drawEvidence(score.evidence),
    ),
  );
  return createElement(
    "div",
    "answer",
    name && createElement("h4", "", name),
    createElement("div", "passages", ...outputs.map(drawPassage)),
    error && createElement("p", "error text", error),
    ...scoreNodes,
    createElement("div", "score chips", ...usage.map((score) => drawChip(score, score.metric))),
  );
}

/**
 * Render a one-line summary of `row`. The full case is rendered on the first click.
 * @param {ExplorerRow} row
 * @param {ExplorerData} data
 * @param {string | null} metric The metric to show first.
 */
function drawRow(row, data, metric) {
  /** @param {ExplorerScore} score */
  const getPriority = (score) => (score.metric === metric ? 9 : score.flags.length);
  const chips = row.answers
    .flatMap(({ name, scores }) =>
      scores
        .filter((score) => score.metric === metric || (!name && score.text && !isUsage(score, data)))
        .map((score) => ({ score, name, priority: name ? 0 : getPriority(score) })),
    )
    .sort((a, b) => b.priority - a.priority)
    .slice(0, row.answers[0].name ? MAX_SUMMARY_CANDIDATES : MAX_SUMMARY_SCORES)
    .map(({ score, name }) => drawChip(score, name || score.metric));
  const summary = createElement(
    "summary",
    "",
    createElement("span", "id", row.id),
    ...row.preview.map((text) => createElement("span", "preview", text)),
    createElement("span", "chips", ...chips),
  );
  const details = createElement("details", "case", summary);
  const facets = Object.entries({ id: row.id, ...row.facets }).map((pair) => pair.join(": "));
  const drawBody = () =>
    details.append(
      createElement(
        "div",
        "whole",
        createElement("p", "faint", facets.join(" · ")),
        createElement("div", "passages", ...[...row.inputs, ...row.references].map(drawPassage)),
        createElement("div", "answers", ...row.answers.map((answer) => drawAnswer(answer, data))),
      ),
    );
  summary.addEventListener("click", drawBody, { once: true });
  return details;
}
