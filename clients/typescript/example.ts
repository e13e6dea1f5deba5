// Calls the service through types that are generated from openapi.yaml.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./build/api.js";

const key = process.env.DRIFTGAUGE_API_KEY;
const client = createClient<paths>({
  baseUrl: process.env.DRIFTGAUGE_URL ?? "http://127.0.0.1:8080",
  headers: key ? { Authorization: `Bearer ${key}` } : {},
});

const { data: report, error } = await client.POST("/v1/evaluations/cases", {
  body: {
    cases: [
      { output: "It is Lima.", reference: "Lima" },
      { output: "It is Bergen.", reference: "Oslo" },
    ],
    scorers: [{ type: "contains" }],
    gate: [{ metric: "contains", min: 0.9 }],
  },
});
assert(typeof report === "object" && "metrics" in report, JSON.stringify(error));
assert.equal(report.metrics?.contains.value, 0.5);
assert.equal(report.gate?.verdict, "fail");
console.log(report.gate.rules?.[0].reason);

// A report goes back as it came, to be compared or rendered.
const { data: compared } = await client.POST("/v1/compare", {
  body: { baseline: report, candidate: report },
});
assert.equal(compared?.comparison?.worse.total, 0);
const { data: csv } = await client.POST("/v1/reports/csv", {
  body: { reports: { capitals: report } },
  parseAs: "text",
});
assert.match(csv ?? "", /It is Bergen/);

// @ts-expect-error: the compiler knows the routes' fields, as the service does
const refused = await client.POST("/v1/evaluations/trivia", { body: { model: 7 } });
assert.equal(refused.error?.status, 422);
