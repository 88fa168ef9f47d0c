//! The directives of Cluster.

use super::directives::{Access, Directive};
use super::values::{parse_yes_or_no, yes_or_no};

#[derive(Clone, Debug, Default)]
pub struct ClusterSettings {
    pub is_enabled: bool,
}

pub const DIRECTIVES: &[Directive] = &[Directive {
    name: "cluster-enabled",
    alias: None,
    value: "yes|no",
    help: "Whether the server is a node of a cluster.",
    access: Access::AtStart,
    get: |config| yes_or_no(config.cluster.is_enabled),
    set: |config, value| {
        config.cluster.is_enabled = parse_yes_or_no(value)?;
        config.data.is_clustered = config.cluster.is_enabled;
        Ok(())
    },
}];
