//! The reference pages are written from the code's tables. `SHARDINE_WRITE_DOCS=1` rewrites them.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use shardine::config::{Access, Config, Directive, Flags, Group, Machine, STATEMENTS, Standing};
use shardine::services::prometheus::{SECTIONS, SENTINEL};

const NOTICE: &str = "<!-- Written from the code's tables by `SHARDINE_WRITE_DOCS=1 cargo test server::reference`. -->";

fn assert_current(name: &str, page: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("docs")
        .join(name);
    if env::var_os("SHARDINE_WRITE_DOCS").is_some() {
        fs::write(&path, page).unwrap();
    }
    let on_disk = fs::read_to_string(&path).unwrap();
    assert!(
        on_disk.lines().eq(page.lines()),
        "docs/{name} is stale: {NOTICE}"
    );
}

/// A bar would end a table's cell.
fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}

#[test]
fn the_command_reference_is_current() {
    let mut commands: Vec<_> = shardine::commands::install()
        .all()
        .iter()
        .filter(|command| command.subcommands.is_empty())
        .collect();
    commands.sort_by_key(|command| (command.group, command.name));
    let mut page = format!(
        "# Commands\n\n{NOTICE}\n\nReplies and error texts are Redis 8.8's. \
         [Compatibility](compatibility.md) lists the differences.\n"
    );
    for group in commands.chunk_by(|first, next| first.group == next.group) {
        writeln!(
            page,
            "\n## {}\n\n| Command | What it does |\n|---|---|",
            group[0].group
        )
        .unwrap();
        for command in group {
            let usage = format!(
                "{} {}",
                command.name.to_uppercase().replace('|', " "),
                command.syntax
            );
            writeln!(
                page,
                "| `{}` | {} |",
                cell(usage.trim_end()),
                cell(command.summary)
            )
            .unwrap();
        }
    }
    assert_current("commands.md", &page);
}

#[test]
fn the_configuration_reference_is_current() {
    let defaults = Config::new(Machine {
        cores: 1,
        open_files: usize::MAX,
    });
    let mut page = format!("# Configuration\n\n{NOTICE}\n{INTRODUCTION}");
    for directive in Directive::all() {
        let default = match (
            directive.name,
            String::from_utf8((directive.get)(&defaults)).unwrap(),
        ) {
            ("shards", _) => "the number of cores".to_owned(),
            (_, value) if value.is_empty() => "empty".to_owned(),
            (_, value) => format!("`{value}`"),
        };
        let usage = cell(&format!("{} {}", directive.name, directive.value));
        let live = match directive.access {
            Access::Live | Access::LiveWith(_) => "yes",
            Access::Protected => "with `enable-protected-configs`",
            Access::AtStart => "no",
        };
        let alias = directive
            .alias
            .map_or(String::new(), |alias| format!(" Also spelled `{alias}`."));
        writeln!(
            page,
            "| `{usage}` | {default} | {live} | {}{alias} |",
            cell(directive.help)
        )
        .unwrap();
    }
    for [name, value, help] in STATEMENTS {
        writeln!(page, "| `{name} {value}` | | no | {help} |").unwrap();
    }
    page += OWN;
    for directive in Directive::all().filter(|directive| directive.flags.contains(Flags::OWN)) {
        writeln!(page, "- `{}`", directive.name).unwrap();
    }
    page += IDLE;
    write_groups(&mut page, Standing::Idle);
    page += ABSENT;
    write_groups(&mut page, Standing::Absent);
    assert_current("configuration.md", &page);
}

fn write_groups(page: &mut String, standing: Standing) {
    for group in Group::all().filter(|group| group.standing == standing) {
        let members = group.members.iter().map(|kept| {
            let default = if kept.default.is_empty() {
                "\"\""
            } else {
                kept.default
            };
            let mark = if kept.is_switch { "**" } else { "" };
            let alias = kept
                .alias
                .map_or(String::new(), |alias| format!(" (or `{alias}`)"));
            format!("{mark}`{} {default}`{mark}{alias}", kept.name)
        });
        let members = members.collect::<Vec<_>>().join("<br>");
        writeln!(page, "| {members} | {} |", group.text).unwrap();
    }
}

#[test]
fn the_metrics_reference_is_current() {
    let mut page = format!("# Metrics\n\n{NOTICE}\n{MONITORING}");
    for (title, families) in SECTIONS.iter().chain(&[("Only in a Sentinel", SENTINEL)]) {
        page += &format!("\n## {title}\n\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n");
        for family in *families {
            let labels = family.labels().iter().map(|label| format!("`{label}`"));
            let labels = labels.collect::<Vec<_>>().join(", ");
            let name = family.name;
            let kind = family.kind.name();
            let help = cell(family.help);
            writeln!(page, "| `{name}` | {kind} | {labels} | {help} |").unwrap();
        }
    }
    assert_current("metrics.md", &page);
}

const MONITORING: &str = r#"
`--metrics-port 9121` opens an HTTP port. It has no password, and listens only on the loopback interface
unless `metrics-bind` says otherwise. A slow command does not delay its responses.

| Path | Answer |
|---|---|
| `/metrics` | The metrics below, in Prometheus's text format. The page is compressed with gzip if the client accepts that |
| `/healthz`, `/health` | 200 while the process runs |
| `/readyz` | 200, or 503 while the server is loading its data or stopping, or is a replica that has yet to sync or refuses stale reads |
| `/primary`, `/replica` | 200 if the server is ready and has that role, and otherwise 503. A load balancer can find the primary by this |

CONFIG RESETSTAT zeroes the counters that INFO also shows. No label holds a key or a value. The only labels with text
from outside the server are the names of ACL users and of a Sentinel's primaries, the prefixes of key groups, and
the addresses of replicas and primaries.

## Coming from redis_exporter

**The usual alert `redis_up == 0` cannot fire unless you load `grafana/alerts.yml`.** An exporter outlives the server
and reports the 0, but shardine serves its own metrics, so a dead server has no page at all. That file has two rules for this:

- The alert `ShardineDown` fires when a server or a Sentinel cannot be scraped for a minute.
- A recording rule writes `redis_up` as 0 for such a target, with the extra label `recorded_by="shardine"`. So your
  existing alert fires too, and you may want to keep only one of the two.

Both work in a job of any name, once Prometheus has scraped the target successfully. In a job named `shardine` they also
cover a target that has never answered. Neither covers a target that service discovery has removed, as Kubernetes does with
a deleted pod. In other jobs, a dead target is also forgotten if Prometheus itself is stopped for over an hour.

Other names that begin with `redis_` have the types and labels that redis_exporter 1.45 gives them, so the dashboards
and alerts that use them work with no exporter.

## Dashboards and alerts

| In `grafana/` | What it is |
|---|---|
| `dashboards/fleet.json` | Totals by job and cluster, and tables of the servers, users and key groups that stand out |
| `dashboards/overview.json` | One server's traffic, latency, errors, clients, memory and persistence |
| `dashboards/shards.json` | How evenly the load is spread over shards and workers, and how often commands need several shards |
| `dashboards/cache.json` | Hits, eviction, expiry and its forecast, leases and compression |
| `dashboards/sizing.json` | The predicted hit ratio at other memory sizes, the causes of misses, the idle time of evicted keys, key groups and users |
| `dashboards/replication.json` | Replicas and their lag, the link to a primary, syncs and faults, and a row for the cluster |
| `dashboards/sentinel.json` | What the Sentinels see of each primary, their quorum, and failovers |
| `provisioning/` | For `/etc/grafana/provisioning`. It expects Prometheus at `http://prometheus:9090`, and the dashboards in `/var/lib/grafana/dashboards` |
| `alerts.yml` | Rules for Prometheus's `rule_files`. Each alert has a [runbook](runbooks.md) |

This Prometheus configuration loads the alerts, and sets two optional labels:

```yaml
global:
  external_labels: {docs_url: "https://wiki.example.com/shardine"}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: shardine
    static_configs:
      - targets: ["10.0.0.1:9121", "10.0.0.2:9121"]
        labels: {cluster: sessions}
```

- **`cluster`** is your name for a set of servers, which need not use Redis Cluster. The fleet and Sentinel dashboards filter
  and group by it. Targets without it are shown when the dashboard's Cluster is All.
- **`docs_url`** is where you publish a copy of shardine's `docs` folder, with no slash at the end. Each alert's
  `runbook_url` begins with it. Without it, the annotation is a path in shardine's source tree, such as
  `docs/runbooks.md#shardinedown`. Like any external label, it is also added to alerts and to remote writes.

## The size of the page

By default the page leaves out the series that are numerous and seldom needed. To get all of them, with no restart:

```sh
redis-cli config set metrics-detail full
```

| Metrics | `standard`, the default | `full` |
|---|---|---|
| `shardine_command_duration_seconds` | GET and SET | Also every command that has been used, at 15 series each |
| `shardine_request_duration_seconds`, `shardine_turn_steps` | The sum of all workers, as `worker="all"` | Each worker, at 41 series each |
| `redis_db_keys`, `redis_db_keys_expiring`, `redis_db_avg_ttl_seconds` | `db0`, and the databases that have keys | Also empty databases |
| `redis_errors_total` | The codes that have occurred, and always ERR, MISCONF, NOREPLICAS, OOM, READONLY and `other` | Every code |

The dashboards and alerts work with either setting. Of the `redis_` series, `standard` leaves out only some that are 0.
"#;

const INTRODUCTION: &str = r#"
```sh
shardine redis.conf --port 7000 --bind 127.0.0.1 -::1
```

The file is read first, then standard input if `-` is given, then the options. The syntax is Redis's.

- Names are in any letter case. Sizes take the units `k`, `kb`, `m`, `mb`, `g` and `gb`.
- A value with spaces goes in quotes. Double quotes take escapes such as `\n` and `\x41`.
- A later line replaces an earlier one, except for directives that hold a list of rules, such as `save`.
  Their lines add up, and `save ""` clears the earlier ones.
- The server does not start with an unknown directive or a bad value. The error gives the file, the line and the cause.

CONFIG SET can change the directives that the table marks as live. If one value is refused, nothing changes.

CONFIG REWRITE replaces the file atomically, and keeps its permissions. It edits only the lines whose values
have changed, and never an included file. It fails if the file has an error. A file that cannot be replaced,
because it is mounted by itself or its directory is read-only, is overwritten in place.

## Directives

| Directive | Default | Live | Meaning |
|---|---|---|---|
"#;

const OWN: &str = "
## Directives that Redis does not have

Redis 8.8 refuses to start with a file that sets any of these. Remove them before you go back to Redis.

";

const IDLE: &str = "
## Without effect

shardine accepts these directives of Redis and Valkey, checks their values and shows them in CONFIG GET, but they
change nothing. A warning in the log names those that differ from their defaults.

| Directives and defaults | Why |
|---|---|
";

const ABSENT: &str = "
## For features that shardine lacks

These directives are also checked, shown in CONFIG GET and named in the log, and change nothing. Ignoring
those in bold would silently change results, so shardine refuses any value but the default.

| Directives and defaults | Feature |
|---|---|
";
