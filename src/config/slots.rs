//! The directives of atomic slot migration, and of the statistics by slot.

use super::directives::{Access, Directive, Flags};
use super::values::{parse_choices, parse_integer, parse_memory, text};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct SlotFigures: u8 {
        const CPU = 1;
        const NET = 1 << 1;
        const MEM = 1 << 2;
    }
}

/// Times are in milliseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotSettings {
    pub handoff_lag: usize,
    pub pause_timeout: u64,
    pub drain_timeout: u64,
    pub kept_tasks: usize,
    pub buffer_limit: usize,
    pub figures: SlotFigures,
}

impl Default for SlotSettings {
    fn default() -> Self {
        Self {
            handoff_lag: 1 << 20,
            pause_timeout: 10_000,
            drain_timeout: 60_000,
            kept_tasks: 32,
            buffer_limit: 0,
            figures: SlotFigures::empty(),
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "cluster-slot-migration-handoff-max-lag-bytes",
        alias: None,
        value: "BYTES",
        help: "The source of an atomic slot migration holds writes to the slots once the destination is no further behind than this.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.slots.handoff_lag),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX).map(|parsed| config.slots.handoff_lag = parsed)
        },
    },
    Directive {
        name: "cluster-slot-migration-write-pause-timeout",
        alias: None,
        value: "MILLISECONDS",
        help: "How long the source holds those writes before it gives the migration up.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.slots.pause_timeout),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX).map(|parsed| config.slots.pause_timeout = parsed)
        },
    },
    Directive {
        name: "cluster-slot-migration-sync-buffer-drain-timeout",
        alias: None,
        value: "MILLISECONDS",
        help: "How long the destination may take to catch up after it has emptied its buffer. It always gets twice as long as it has taken so far.",
        access: Access::Live,
        flags: Flags::HIDDEN,
        get: |config| text(config.slots.drain_timeout),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX).map(|parsed| config.slots.drain_timeout = parsed)
        },
    },
    Directive {
        name: "cluster-slot-migration-max-archived-tasks",
        alias: None,
        value: "COUNT",
        help: "How many ended tasks CLUSTER MIGRATION STATUS remembers.",
        access: Access::Live,
        flags: Flags::HIDDEN,
        get: |config| text(config.slots.kept_tasks),
        set: |config, value| {
            parse_integer(value, 1..=i32::MAX.into()).map(|parsed| config.slots.kept_tasks = parsed)
        },
    },
    Directive {
        name: "replica-full-sync-buffer-limit",
        alias: None,
        value: "BYTES",
        help: "The most writes that a node buffers while it receives the snapshot of some slots. Further writes wait at the source. 0 means the hard limit of `client-output-buffer-limit replica`. A replica buffers nothing.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.slots.buffer_limit),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX).map(|parsed| config.slots.buffer_limit = parsed)
        },
    },
    Directive {
        name: "cluster-slot-stats-enabled",
        alias: None,
        value: "FIGURE...",
        help: "What CLUSTER SLOT-STATS gives besides the number of keys: `no`, `yes`, or any of `cpu`, `net` and `mem`. With `cpu` or `net`, every command is timed by itself, which slows the server down.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| match config.slots.figures {
            figures if figures.is_empty() => text("no"),
            figures if figures.is_all() => text("yes"),
            figures => {
                let names = figures.iter_names().map(|(name, _)| name.to_lowercase());
                text(Vec::from_iter(names).join(" "))
            }
        },
        set: |config, value| {
            let chosen = parse_choices(&["no", "yes", "cpu", "net", "mem"], value)?;
            let figure = |name: &str| match name {
                "yes" => Some(SlotFigures::all()),
                name => SlotFigures::from_name(&name.to_uppercase()),
            };
            config.slots.figures = chosen.into_iter().filter_map(figure).collect();
            Ok(())
        },
    },
];
