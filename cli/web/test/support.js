// Opens reports in headless Chromium. KYVERNO names the binary, and CHROMIUM the browser if it is not on the PATH.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

const kyverno = resolve(
  process.env.KYVERNO ?? fileURLToPath(new URL("../../../target/debug/kyverno", import.meta.url)),
);
const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
const folder = mkdtempSync(join(tmpdir(), "kyverno-report-"));
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const places = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) => folders.map((f) => join(f, name)));
  const found = process.env.CHROMIUM ?? places.find(existsSync);
  assert.ok(found, "Chromium is not on the PATH: install it, or set CHROMIUM");
  return found;
}

/**
 * A policy that wants a label on every object.
 * @param {string} label
 * @param {string} severity
 */
export function policy(label, severity, description = `Objects need ${label}.`) {
  const annotations = { "policies.kyverno.io/severity": severity, "policies.kyverno.io/description": description };
  const rule = {
    name: "label",
    match: { any: [{ resources: { kinds: ["Pod", "ReplicaSet", "Deployment"] } }] },
    validate: { message: "{{request.object.metadata.name}}", pattern: { metadata: { labels: { [label]: "?*" } } } },
  };
  const metadata = { name: `need-${label}`, annotations };
  return { apiVersion: "kyverno.io/v1", kind: "ClusterPolicy", metadata, spec: { rules: [rule] } };
}

/**
 * An object whose uid is its name.
 * @param {string} path `namespace Kind name`, then the kind and name of its controller if it has one.
 */
export function object(path, labels = {}) {
  const [namespace, kind, name, ownerKind, owner] = path.split(" ");
  const ownerReferences = owner ? [{ kind: ownerKind, name: owner, uid: owner, controller: true }] : [];
  const metadata = { namespace, name, uid: name, labels, ownerReferences };
  return { apiVersion: kind === "Pod" ? "v1" : "apps/v1", kind, metadata };
}

export const POLICIES = [policy("team", "high"), policy("tier", "low")];
export const OBJECTS = [
  object("shop Pod web-1-a ReplicaSet web-1"),
  object("shop ReplicaSet web-1 Deployment web"),
  object("shop Deployment web", { team: "a", tier: "b" }),
  object("data Pod db-0 StatefulSet db", { team: "a" }),
  object("data Pod db-1 StatefulSet db", { team: "a" }),
];

/**
 * Writes documents to a file in the folder where scans run.
 * @param {string} name
 * @param {object[]} documents
 */
export function write(name, documents) {
  writeFileSync(join(folder, name), documents.map((document) => JSON.stringify(document)).join("\n---\n"));
}

/**
 * Scans, and opens the report. The test fails if the page logs an error or asks for anything but itself.
 * @param {import("node:test").TestContext} t
 * @param {object[]} policies
 * @param {object[]} objects
 * @param {string[]} flags
 */
export async function open(t, policies, objects, ...flags) {
  write("policies.yaml", policies);
  write("objects.yaml", objects);
  return openScan(t, ["policies.yaml", "-r", "objects.yaml", ...flags]);
}

/**
 * Runs `kyverno apply` with these arguments, and opens its report as `open` does.
 * @param {import("node:test").TestContext} t
 * @param {string[]} scan
 */
export async function openScan(t, scan) {
  const report = join(mkdtempSync(join(folder, "scan-")), "report.html");
  const args = ["apply", ...scan, "--report", `html=${report}`];
  const run = spawnSync(kyverno, args, { cwd: folder, env: { HOME: folder }, stdio: ["ignore", "ignore", "pipe"] });
  assert.ok(existsSync(report), `${kyverno} wrote no report: ${run.error ?? run.stderr}`);

  const page = await browser.newPage({ offline: true });
  const address = pathToFileURL(report).href;
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  assert.ok(await page.locator("#report").isVisible(), `the page did not start: ${faults}`);
  return page;
}

/**
 * Waits for the count, and checks the owners that are listed.
 * @param {Page} page
 * @param {string} count
 * @param {string[]} owners
 */
export async function shows(page, count, owners) {
  await page.getByRole("status").getByText(count, { exact: true }).waitFor();
  assert.deepEqual(await page.locator(".owner .name").allTextContents(), owners);
}
