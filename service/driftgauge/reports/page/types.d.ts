// The data that the page's scripts read. reports/explorer.py builds it and documents each field.

interface Passage {
  label: string;
  segments: string[];
  style: "plain" | "code" | "given" | "before" | "after" | "right" | "wrong";
  field: string | null;
}

interface ExplorerScore {
  metric: string;
  value: number | null;
  text: string;
  flags: string[];
  evidence: unknown;
}

interface ExplorerAnswer {
  name: string;
  outputs: Passage[];
  scores: ExplorerScore[];
  error: string | null;
}

interface ExplorerRow {
  id: string;
  facets: Record<string, string>;
  inputs: Passage[];
  references: Passage[];
  answers: ExplorerAnswer[];
  preview: [string, string];
  severity: number;
  case_fields: Record<string, unknown>;
}

interface RowFilter {
  label: string;
  rows: number[];
  metric: string;
}

interface RatingScale {
  metric: string;
  description: string;
  choices: [string, number | string][];
}

interface RatingForm {
  key: string;
  order: number[];
  scales: RatingScale[];
}

interface ExplorerData {
  item_noun: string;
  rows: ExplorerRow[];
  metrics: Record<string, { description: string; regression_sign: number; is_usage: boolean }>;
  primary_metric: string | null;
  facets: Record<string, string[]>;
  row_filters: Record<string, RowFilter>;
  rating_form: RatingForm | null;
}
