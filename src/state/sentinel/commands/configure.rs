//! SENTINEL SET, CONFIG and DEBUG. Each makes all of its changes or none.

use super::{Answer, Answered};
use crate::config::sentinel::{GroupOptions, OptionKind, OptionSpec, Options};
use crate::primitives::glob;
use crate::resp::Error;
use crate::state::sentinel::context::SentinelContext;
use crate::state::sentinel::group::PRIMARY;
use crate::state::sentinel::{Level, Sentinel, SentinelOutput, Value};

const LOG_LEVEL: &str = "loglevel";

impl Sentinel {
    pub(super) fn set(&mut self, name: &[u8], mut words: &[&[u8]]) -> Answered {
        let (group, context) = self.group_mut(name)?;
        let mut options = group.options.clone();
        let mut changes = Vec::new();
        while !words.is_empty() {
            changes.push(set_one(&mut options, &mut words, context)?);
        }
        if (&options.user, &options.password) != (&group.options.user, &group.options.password) {
            let servers = group.members.iter_mut().filter(|member| member.is_server());
            servers.for_each(|server| server.hang_up(context));
        }
        group.options = options;
        for change in changes {
            let text = format!("{} {change}", group.describe(PRIMARY, context));
            group.announce(Level::Warning, "+set", text, context);
        }
        Ok(self.changed(Value::ok()))
    }

    pub(super) fn config(&mut self, words: &[&[u8]]) -> Answered {
        match words {
            [verb, patterns @ ..] if verb.eq_ignore_ascii_case(b"get") => {
                Ok(Answer::Now(self.config_get(patterns)))
            }
            [verb, pairs @ ..] if verb.eq_ignore_ascii_case(b"set") && pairs.len() > 1 => {
                self.config_set(pairs)
            }
            _ => Err(Error::new(
                "ERR Only SENTINEL CONFIG GET <param> [<param> <param> ...] / SET <param> <value> \
                 [<param> <value> ...] are supported.",
            )),
        }
    }

    fn config_get(&self, patterns: &[&[u8]]) -> Value {
        let context = &self.context;
        let specs = Options::live_specs();
        let all = specs.map(|spec| (spec.name, (spec.get)(&context.options)));
        let all = all.chain([(LOG_LEVEL, context.process_info.log_level.clone())]);
        let asked = all.filter(|(name, _)| {
            (patterns.iter()).any(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes()))
        });
        Value::Map(
            asked
                .map(|(name, value)| (name, Value::Bulk(value)))
                .collect(),
        )
    }

    fn config_set(&mut self, pairs: &[&[u8]]) -> Answered {
        const COMMAND: &str = "' to SENTINEL CONFIG SET";
        let context = &mut self.context;
        let mut options = context.options.clone();
        let mut level = None;
        let mut seen = Vec::new();
        for pair in pairs.chunks(2) {
            let name = pair[0];
            let spec = OptionSpec::find(Options::live_specs(), pair[0]);
            if spec.is_none() && !name.eq_ignore_ascii_case(LOG_LEVEL.as_bytes()) {
                return Err(Error::quoting("ERR Invalid argument '", name, COMMAND));
            }
            let known = spec.map_or(LOG_LEVEL, |spec| spec.name);
            if seen.contains(&known) {
                return Err(Error::quoting("ERR Duplicate argument '", name, COMMAND));
            }
            seen.push(known);
            let missing = || Error::quoting("ERR Missing argument '", name, "' value");
            let value = *pair.get(1).ok_or_else(missing)?;
            let is_valid = match spec {
                Some(spec) => (spec.set)(&mut options, value).is_ok(),
                None => {
                    (context.process_info.is_log_level)(level.insert(value.to_ascii_lowercase()))
                }
            };
            if !is_valid {
                let rest = format!("{COMMAND} '{known}'");
                return Err(Error::quoting("ERR Invalid value '", value, &rest));
            }
        }
        let mut members = self.groups.values().flat_map(|group| &group.members);
        if !options.resolves_names
            && members.any(|member| context.numeric(&member.address).is_named())
        {
            return Err(Error::new(
                "ERR A host name that is in use has no address yet",
            ));
        }

        let before = std::mem::replace(&mut context.options, options.clone());
        let logs_in_anew = (&before.user, &before.password) != (&options.user, &options.password);
        for member in self
            .groups
            .values_mut()
            .flat_map(|group| &mut group.members)
        {
            if !options.resolves_names {
                member.address = context.numeric(&member.address);
            }
            if logs_in_anew && !member.is_server() {
                member.hang_up(context);
            }
        }
        if let Some(level) = level {
            context.process_info.log_level = level.clone();
            context.outputs.push(SentinelOutput::SetLogLevel(level));
        }
        Ok(self.changed(Value::ok()))
    }

    pub(super) fn debug(&mut self, pairs: &[&[u8]]) -> Result<Value, Error> {
        let mut periods = self.context.periods;
        if pairs.is_empty() {
            let all = periods
                .by_name()
                .map(|(name, period)| (name, Value::text(period)));
            return Ok(Value::Map(all.into()));
        }
        for pair in pairs.chunks(2) {
            let mut all = periods.by_name().into_iter();
            let found = all.find(|(name, _)| pair[0].eq_ignore_ascii_case(name.as_bytes()));
            let (Some((_, period)), [name, value]) = (found, pair) else {
                return Err(unknown("DEBUG", pair[0]));
            };
            *period =
                GroupOptions::parse_period(value).map_err(|_| invalid("DEBUG", name, value))?;
        }
        self.context.periods = periods;
        Ok(Value::ok())
    }
}

/// Takes an option and its values off the front of `words`, and gives the change as an event shows it.
fn set_one(
    options: &mut GroupOptions,
    words: &mut &[&[u8]],
    context: &SentinelContext,
) -> Result<String, Error> {
    let name = words[0];
    if let [_, old, new, ref rest @ ..] = **words
        && name.eq_ignore_ascii_case(b"rename-command")
    {
        options
            .rename(old, new)
            .map_err(|_| invalid("SET", name, old))?;
        *words = rest;
        return Ok(format!(
            "rename-command {} {}",
            old.escape_ascii(),
            new.escape_ascii()
        ));
    }
    let spec = OptionSpec::find(GroupOptions::SPECS, name)
        .or(OptionSpec::find(&[GroupOptions::QUORUM], name));
    let (Some(spec), &[_, value, ref rest @ ..]) = (spec, *words) else {
        return Err(unknown("SET", name));
    };
    *words = rest;
    if let OptionKind::Script(kind) = spec.kind {
        check_script(kind, value, context)?;
    }
    (spec.set)(options, value).map_err(|_| invalid("SET", name, value))?;
    let shown = if spec.kind == OptionKind::Secret {
        b"******"
    } else {
        value
    };
    Ok(format!("{} {}", spec.name, shown.escape_ascii()))
}

fn check_script(kind: &str, path: &[u8], context: &SentinelContext) -> Result<(), Error> {
    if !context.options.may_set_scripts {
        return Err(Error::new(
            "ERR Reconfiguration of scripts path is denied for security reasons. Check the \
             deny-scripts-reconfig configuration directive in your Sentinel configuration",
        ));
    }
    if path.is_empty() || (context.process_info.is_executable)(path) {
        return Ok(());
    }
    Err(format!("ERR {kind} script seems non existing or non executable").into())
}

fn unknown(command: &str, option: &[u8]) -> Error {
    let start = format!("ERR Unknown option or number of arguments for SENTINEL {command} '");
    Error::quoting(&start, option, "'")
}

fn invalid(command: &str, option: &[u8], value: &[u8]) -> Error {
    let rest = format!("' for SENTINEL {command} '{}'", option.escape_ascii());
    Error::quoting("ERR Invalid argument '", value, &rest)
}
