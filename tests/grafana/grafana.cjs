// Opens our dashboards with Grafana's own variables, interpolation and links, and draws nothing.
// Each line of input is an address. Each line of output is what its dashboard found, and where it leads.
const fs = require("node:fs");
const Module = require("node:module");
const readline = require("node:readline");

const [prometheus, ...files] = process.argv.slice(2);
const BOARDS = Object.fromEntries(files.map((file) => JSON.parse(fs.readFileSync(file))).map((b) => [b.uid, b]));
// The first is not the default, and holds nothing.
const SOURCES = [{ name: "Another", uid: "another" }, { name: "Ours", uid: "ours", isDefault: true }];

// What only draws is not installed. This stands in for all of it.
const nothing = new Proxy(function () {}, {
  get: (target, key) => (key === Symbol.toPrimitive ? () => "" : key === "prototype" ? target.prototype
    : key === Symbol.iterator ? function* () {} : key === "then" ? undefined : nothing),
  apply: () => nothing,
});
const over = (real) => new Proxy(real, { get: (target, key) => (key in target ? target[key] : nothing) });
let ids = 0;
const standIns = {
  "@grafana/runtime": over({
    config: over({ featureToggles: {} }),
    getDataSourceSrv: () => ({ getList: () => SOURCES }),
  }),
  "@grafana/i18n": over({ t: (_, text) => text }),
  uuid: { v4: () => `${ids++}` },
};
const load = Module._load;
Module._load = function (name, ...rest) {
  // So do the query builder and the themes, which come along with what is needed.
  if (name in standIns || /\/querybuilder\/|themes\/registry/.test(name)) return standIns[name] ?? nothing;
  try {
    return load.call(this, name, ...rest);
  } catch (error) {
    if (name[0] === "." || !/MODULE_NOT_FOUND|PATH_NOT_EXPORTED/.test(error.code)) throw error;
    return over({ default: nothing });
  }
};
globalThis.window = over({ grafanaBootData: undefined });
globalThis.document = globalThis.IntersectionObserver = nothing;

const data = require("@grafana/data");
const scenes = require("@grafana/scenes");
const { from, lastValueFrom } = require("rxjs");
const ofPrometheus = (file) => require(`${process.env.NODE_PATH}/@grafana/prometheus/dist/cjs/${file}.cjs`);
const { interpolateQueryExpr } = ofPrometheus("escaping");
const { PrometheusMetricFindQuery } = ofPrometheus("metric_find_query");
const SPANS = { __range: { value: "5m" }, __rate_interval: { value: "15s" } };

async function ask(scene, path, parameters) {
  if (!["default", "ours"].includes(scenes.sceneGraph.interpolate(scene, "${datasource}"))) return [];
  const answer = await (await fetch(`${prometheus}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
  if (answer.status !== "success") throw new Error(`${answer.error} in ${JSON.stringify(parameters)}`);
  return answer.data.result ?? answer.data;
}

const filled = (scene, query) => scenes.sceneGraph.interpolate(scene, query, SPANS, interpolateQueryExpr);

class LabelValues extends scenes.MultiValueVariable {
  getValueOptions() {
    const queryLabelValues = (_, label, match) => ask(this, `label/${label}/values`, { "match[]": match });
    const query = new PrometheusMetricFindQuery({ languageProvider: { queryLabelValues } }, filled(this, this.state.query));
    return from(query.process().then((found) => found.map(({ text }) => ({ label: text, value: text }))));
  }
}

// As Grafana's application makes them of a dashboard's JSON.
function variable({ name, type, query, current, multi, includeAll, allValue }) {
  const state = { name, value: current?.value ?? "", text: current?.text ?? "", options: [], isMulti: multi };
  return type === "datasource"
    ? new scenes.DataSourceVariable({ ...state, pluginId: query, defaultOptionEnabled: state.value === "default" })
    : new LabelValues({ ...state, type, query, includeAll, defaultToAll: Boolean(includeAll), allValue });
}

// A table has a field for each label, and a chart a frame for each series.
function frames(target, series) {
  const display = (value) => ({ text: value, numeric: NaN, toString: () => value });
  if (target.format !== "table") return series.map(({ metric }) => [{ name: "Value", labels: metric, values: [0] }]);
  const names = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))];
  return series.map(({ metric }) => names.map((name) => ({ name, values: [metric[name] ?? ""], display })));
}

function dataLinks(scene, links, fields) {
  const frame = data.createDataFrame({ fields: fields.map((field) => ({ ...field, config: { links } })) });
  const [field] = frame.fields;
  const scoped = { __dataContext: { value: { data: [frame], frame, frameIndex: 0, field } } };
  const replace = (text, more, format) => scenes.sceneGraph.interpolate(scene, text, more, format);
  return data.getLinksSupplier(frame, field, scoped, replace)({ valueRowIndex: 0 }).map(({ href }) => href);
}

async function open(address) {
  const url = new URL(address, "http://grafana");
  const board = BOARDS[url.pathname.split("/")[2]];
  const variables = board.templating.list.map(variable);
  const scene = new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(board.time),
    $variables: new scenes.SceneVariableSet({ variables }),
    body: new scenes.SceneCanvasText({ text: "" }),
  });
  scenes.sceneUtils.syncStateFromSearchParams(scene, url.searchParams);
  for (const own of variables) await lastValueFrom(own.validateAndUpdate());

  const end = Date.now() / 1000;
  const marks = (board.annotations.list ?? []).map((mark) => ({ title: mark.name, targets: [mark] }));
  const panels = {};
  for (const { id, title, targets, fieldConfig } of [...board.panels.filter((p) => p.targets), ...marks]) {
    const panel = (panels[title] = { id, series: {}, links: [] });
    for (const target of targets) {
      const parameters = { query: filled(scene, target.expr), start: end - 60, end, step: 1 };
      const series = await ask(scene, target.instant ? "query" : "query_range", parameters);
      panel.series[target.refId ?? ""] = series.map(({ metric }) => metric);
      const links = fieldConfig?.defaults.links;
      // Only the first query's lines are of a feature: the others are thresholds.
      if (links && target === targets[0]) panel.links = frames(target, series).flatMap((f) => dataLinks(scene, links, f));
    }
  }
  return {
    uid: board.uid,
    variables: Object.fromEntries(variables.map(({ state }) => [state.name, [state.value].flat()])),
    panels,
    links: Object.fromEntries(board.links.map((link) => [link.title, scenes.sceneGraph.interpolate(scene, link.url)])),
  };
}

(async () => {
  for await (const address of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await open(address).catch((error) => ({ error: error.stack }))));
  }
})();
