//! One CONFIG SET, from its arguments to the configuration that it commits. A change takes effect whole or
//! not at all: whatever can fail is prepared first, and the commit only replaces the configuration.

use std::sync::Arc;

use super::{Access, Config, Resource, Setting};
use crate::resp::Error;

/// A resource that the control thread is to prepare, and the directive to name if that fails.
#[derive(Clone, Copy)]
pub struct Need {
    pub resource: Resource,
    directive: &'static str,
}

impl Need {
    pub fn error(self, reason: &str) -> Error {
        Error::config_set(self.directive.as_bytes(), reason)
    }
}

pub struct ConfigChange {
    pub before: Arc<Config>,
    pub after: Config,
    /// What must be prepared before the commit, in order.
    pub needs: Vec<Need>,
    values: Vec<(Setting, Vec<u8>)>,
}

impl ConfigChange {
    /// Checks the names and the values, and changes nothing. `is_local` says whether the client is on this machine.
    pub fn new<'a>(
        before: Arc<Config>,
        is_local: bool,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Self, Error> {
        let mut values = Vec::<(Setting, Vec<u8>)>::new();
        for (name, value) in pairs {
            let setting = find_changeable(&before, is_local, name, value)?;
            if values
                .iter()
                .any(|(earlier, _)| earlier.name() == setting.name())
            {
                return Err(Error::config_set(name, "duplicate parameter"));
            }
            values.push((setting, value.to_vec()));
        }
        let after = with_values(&before, &values)?;
        let mut needs = Vec::new();
        for &(setting, _) in &values {
            for &resource in setting.resources() {
                let directive = setting.name();
                let need = Need {
                    resource,
                    directive,
                };
                let needs_control_thread = match resource {
                    Resource::OpenFiles => {
                        check_open_files(&after).map_err(|reason| need.error(&reason))?;
                        false
                    }
                    // Setting the same value again is how an operator reloads the certificates.
                    Resource::Certificates => before.tls.is_used() || after.tls.is_used(),
                    Resource::Ports | Resource::DataFiles => {
                        setting.get(&before) != setting.get(&after)
                    }
                    Resource::Aof => after.persistence.appendonly && !before.persistence.appendonly,
                };
                needs.extend(needs_control_thread.then_some(need));
            }
        }
        needs.sort_by_key(|need| need.resource);
        needs.dedup_by_key(|need| need.resource);
        Ok(Self {
            before,
            after,
            needs,
            values,
        })
    }

    /// Whether the reply should wait until the control thread has acted on the change.
    pub fn concerns_control_thread(&self) -> bool {
        !self.needs.is_empty() || self.after.persistence != self.before.persistence
    }

    /// Whether the reply should wait until the cluster bus has acted on the change.
    pub fn concerns_cluster(&self) -> bool {
        self.after.cluster != self.before.cluster
            || self.after.client_ports() != self.before.client_ports()
            || self.after.tls.for_cluster != self.before.tls.for_cluster
    }

    /// For a client that cannot wait for the control thread. Only the AOF can do without preparation,
    /// because the control thread starts an AOF that is turned on anyway, and retries if it fails.
    pub fn skip_preparation(&mut self) -> Result<(), Error> {
        self.needs.retain(|need| need.resource != Resource::Aof);
        match self.needs.first() {
            Some(need) => Err(need.error("can't be set in a transaction or while loading")),
            None => Ok(()),
        }
    }

    /// The configuration to commit. Other clients may have changed `current` during the preparation, and
    /// their changes are kept. Fails if one of them affects a resource that has been prepared.
    pub fn applied_to(&self, current: &Config) -> Result<Config, Error> {
        let mut config = with_values(current, &self.values)?;
        for need in &self.needs {
            let has_changed = |setting: Setting| {
                let value = setting.get(current);
                value != setting.get(&self.before) && value != setting.get(&self.after)
            };
            let mut related =
                Setting::all().filter(|other| other.resources().contains(&need.resource));
            if related.any(has_changed) {
                return Err(need.error("another client changed the configuration meanwhile"));
            }
            match need.resource {
                Resource::Certificates => config.tls_context = self.after.tls_context.clone(),
                // Preparing the directory has made its path absolute.
                Resource::DataFiles => config.dir = self.after.dir.clone(),
                _ => {}
            }
        }
        Ok(config)
    }
}

fn find_changeable(
    config: &Config,
    is_local: bool,
    name: &[u8],
    value: &[u8],
) -> Result<Setting, Error> {
    let unknown = "ERR Unknown option or number of arguments for CONFIG SET - '";
    let setting = Setting::find(name).ok_or_else(|| Error::quoting(unknown, name, "'"))?;
    match setting.access() {
        // Tools that apply a whole configuration also set immutable directives, to their current values.
        Access::AtStart if setting.get(config) != value => {
            Err(Error::config_set(name, "can't set immutable config"))
        }
        Access::Protected if !config.process.protected_configs.admits(is_local) => {
            Err(Error::config_set(name, "can't set protected config"))
        }
        _ => Ok(setting),
    }
}

fn with_values(config: &Config, values: &[(Setting, Vec<u8>)]) -> Result<Config, Error> {
    let mut config = config.clone();
    for (setting, value) in values {
        let outcome = setting.set(&mut config, value);
        outcome.map_err(|reason| Error::config_set(setting.name().as_bytes(), &reason))?;
    }
    Ok(config)
}

fn check_open_files(config: &Config) -> Result<(), String> {
    let possible = config.machine.max_clients();
    if config.maxclients > possible {
        let reason = "The operating system is not able to handle the specified number of clients";
        return Err(format!("{reason}, try with {possible}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::MACHINE;

    fn change(name: &str, value: &str) -> ConfigChange {
        let pairs = [(name.as_bytes(), value.as_bytes())];
        ConfigChange::new(Arc::new(Config::new(MACHINE)), true, pairs.into_iter()).unwrap()
    }

    #[test]
    fn a_commit_keeps_what_another_client_set_during_the_preparation() {
        let current = change("timeout", "7").after;
        let config = change("appendonly", "yes").applied_to(&current).unwrap();
        assert!(config.persistence.appendonly);
        assert_eq!(config.network.timeout, 7);
    }

    #[test]
    fn a_commit_fails_if_another_client_changed_what_was_prepared() {
        let current = change("port", "7001").after;
        assert!(change("port", "7002").applied_to(&current).is_err());
    }
}
