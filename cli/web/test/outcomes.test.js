// How the report tells of each way in which a scan can come out.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { OBJECTS, object, open, openScan, POLICIES, policy, shows, write } from "./support.js";

/** @import { Page } from "playwright-core" */

/**
 * The tone and the title of the panel at the top.
 * @param {Page} page
 */
async function verdict(page) {
  return [await page.locator(".coverage").getAttribute("class"), await page.locator("#coverage h2").textContent()];
}

/**
 * A policy whose one rule has these fields too.
 * @param {string} label
 * @param {object} fields
 */
function policyWith(label, fields) {
  const changed = policy(label, "high");
  Object.assign(changed.spec.rules[0], fields);
  return changed;
}

test("only a clean scan leads with a green tick", async (t) => {
  assert.deepEqual(await verdict(await open(t, POLICIES, [OBJECTS[2]])), ["coverage pass", "No failures"]);
  assert.deepEqual(await verdict(await open(t, POLICIES, OBJECTS)), ["coverage fail", "6 failures"]);
  assert.deepEqual(await verdict(await open(t, POLICIES, OBJECTS, "--audit-warn")), ["coverage warn", "6 warnings"]);
});

test("errors and warnings are listed, and skips on request", async (t) => {
  const policies = [
    policyWith("broken", { validate: { message: "no", pattern: { kind: "{{ length(`1`) }}" } } }),
    policyWith("skipped", { preconditions: { all: [{ key: "a", operator: "Equals", value: "b" }] } }),
    policy("team", "low"),
  ];
  const page = await open(t, policies, [object("shop Pod web")], "--audit-warn");
  assert.deepEqual(await verdict(page), ["coverage fail", "1 error, 1 warning"]);
  assert.deepEqual(await page.locator(".tile b").allTextContents(), ["0", "1", "1", "0", "1"]);
  assert.deepEqual(await page.locator(".message .badge").allTextContents(), ["error", "warn · Audit"]);
  await page.locator(".tile.skip").click();
  assert.deepEqual(await page.locator(".message .badge").allTextContents(), ["error", "warn · Audit", "skip"]);
});

test("with --by-owner the header counts the objects that its chips do", async (t) => {
  const page = await open(t, POLICIES, OBJECTS, "--by-owner");
  assert.match(await page.locator("#byline").innerText(), /^5 objects/);
  assert.deepEqual(await page.locator("#coverage .chips").first().locator("b").allTextContents(), ["3", "1", "1"]);
});

test("every one of several gaps can be read", async (t) => {
  const missing = Array.from({ length: 7 }, (_, index) => `missing-${index}.yaml`);
  const page = await open(t, POLICIES, OBJECTS, "-r", missing.join());
  assert.deepEqual(await verdict(page), ["coverage fail", "The scan is incomplete"]);
  await page.locator("#coverage").getByText("2 more…").click();
  const text = await page.locator("#coverage").innerText();
  for (const name of missing) assert.ok(text.includes(name), name);
});

test("several clusters are told apart, and can be chosen", async (t) => {
  const serve = fileURLToPath(new URL("../../../scripts/lib/serve", import.meta.url));
  const server = spawn(serve, { stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => server.stdin.end());
  const [announced] = await Promise.race([once(server.stdout, "data"), once(server, "exit")]);
  assert.ok(Buffer.isBuffer(announced), "no API server: the cause is on standard error");
  const folder = announced.toString().trim();
  const admin = readFileSync(join(folder, "kubeconfig"), "utf8");
  /** @param {string} name */
  const field = (name) => admin.match(new RegExp(`${name}: *"?([^\\s",}]+)`))?.[1] ?? "";
  const cluster = { server: field("server"), "certificate-authority": resolve(folder, field("certificate-authority")) };
  // Both contexts lead to the one server.
  const contexts = ["east", "west"].map((name) => ({ name, context: { cluster: "test", user: "test" } }));
  const users = [{ name: "test", user: { token: field("token") } }];
  write("kubeconfig", [{ apiVersion: "v1", kind: "Config", clusters: [{ name: "test", cluster }], contexts, users }]);
  const onlyDefault = { match: { any: [{ resources: { kinds: ["Namespace"], names: ["default"] } }] } };
  write("policies.yaml", [policyWith("team", onlyDefault)]);

  const page = await openScan(t, ["policies.yaml", "--cluster", "--kubeconfig", "kubeconfig", "--all-contexts"]);
  await shows(page, "2 results in 2 owners", ["default", "default"]);
  await page.getByLabel("Cluster").selectOption("west");
  await shows(page, "1 result in 1 owner", ["default"]);
  assert.match(await page.locator(".where").innerText(), /^west/);
});
