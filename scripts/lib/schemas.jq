# From /version, then the discovery and OpenAPI documents of each API version, to one OpenAPI
# document without prose or paths. Each resource and each definition is a line, so that diffs read well.

# io.k8s.api.core.v1.Pod becomes core.v1.Pod.
def short_name: split("/")[-1] | split(".")[-3:] | join(".");

def keep($key; f): if has($key) then {($key): (.[$key] | f)} else {} end;

# Keeps what says which fields there are, what they hold, and whether they can be absent.
def trimmed:
  ((.allOf // [])[0] // {}) + .
  | keep("$ref"; short_name)
    + keep("type"; .)
    + (if .format == "int-or-string" then {format} else {} end)
    + keep("oneOf"; .)
    + keep("enum"; .)
    + keep("default"; .)
    + keep("required"; .)
    + keep("items"; trimmed)
    + keep("additionalProperties"; trimmed)
    + keep("properties"; map_values(trimmed))
    + keep("x-kubernetes-group-version-kind"; .);

# The object of a CONNECT, such as PodExecOptions, is described only as query parameters.
def connect_options:
  .paths[]
  | select(.get["x-kubernetes-action"] == "connect")
  | .get["x-kubernetes-group-version-kind"] as $type
  | ([.parameters[] | select(.in == "query") | {(.name): {}}] | add) as $fields
  | {("core.v1." + $type.kind): {
      type: "object",
      properties: ({apiVersion: {type: "string"}, kind: {type: "string"}} + $fields),
      "x-kubernetes-group-version-kind": [$type]}};

def is_wanted:
  (.["x-kubernetes-group-version-kind"] // [])[0].kind // ""
  | test("List$|^(DeleteOptions|WatchEvent|Status)$") | not;

def lines: join(",\n");

(.[0] | .major + "." + .minor) as $version
| [.[] | select(.resources) | .groupVersion as $api_version | .resources[]
    | [$api_version, .name, .kind, .namespaced]] as $resources
| ([.[] | select(.openapi)
    | connect_options,
      (.components.schemas | with_entries(select(.value | is_wanted) | .key |= short_name | .value |= trimmed))]
   | add) as $schemas
| "{\"version\":\($version | tojson),\"resources\":[",
  ($resources | sort | map(tojson) | lines),
  "],\"components\":{\"schemas\":{",
  ($schemas | to_entries | sort_by(.key) | map("\(.key | tojson):\(.value | tojson)") | lines),
  "}}}"
