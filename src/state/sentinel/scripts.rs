//! The queue of notification and reconfiguration scripts. Its length is limited, and so are the number of
//! running scripts, their run time and their retries.

use std::collections::VecDeque;

use super::context::SentinelContext;
use super::{Level, ScriptId, SentinelOutput, Value};
use crate::config::sentinel::Words;
use crate::primitives::time::Millis;

const MAX_QUEUED: usize = 256;
const MAX_RUNNING: usize = 16;
const MAX_RUNS: u32 = 10;
/// The exit code with which a script asks to be retried.
const TRY_AGAIN: i32 = 1;

#[derive(Default)]
pub struct Scripts {
    jobs: VecDeque<Job>,
    last_id: ScriptId,
}

struct Job {
    id: ScriptId,
    words: Words,
    stage: Stage,
    /// When the script began, or is due to begin.
    at: Millis,
    process: u32,
    runs: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Scheduled,
    Running,
    Killed,
}

impl Job {
    fn is_running(&self) -> bool {
        self.stage != Stage::Scheduled
    }

    fn path(&self) -> impl std::fmt::Display {
        self.words[0].escape_ascii()
    }
}

impl Scripts {
    pub fn queued(&self) -> usize {
        self.jobs.len()
    }

    pub fn running(&self) -> usize {
        self.jobs.iter().filter(|job| job.is_running()).count()
    }

    /// Does nothing for an empty path. If the queue is full, the oldest waiting script is dropped.
    pub fn schedule(&mut self, path: &[u8], arguments: &[&str]) {
        if path.is_empty() {
            return;
        }
        self.last_id += 1;
        let arguments = arguments.iter().map(|word| word.as_bytes());
        self.jobs.push_back(Job {
            id: self.last_id,
            words: [path].into_iter().chain(arguments).map(Vec::from).collect(),
            stage: Stage::Scheduled,
            at: 0,
            process: 0,
            runs: 0,
        });
        if self.jobs.len() > MAX_QUEUED
            && let Some(oldest) = self.jobs.iter().position(|job| !job.is_running())
        {
            self.jobs.remove(oldest);
        }
    }

    pub fn note_start(&mut self, id: ScriptId, process: u32) {
        if let Some(job) = self.jobs.iter_mut().find(|job| job.id == id) {
            job.process = process;
        }
    }

    /// For SENTINEL PENDING-SCRIPTS.
    pub fn describe(&self, now: Millis) -> Value {
        let describe = |job: &Job| {
            let (flags, time, millis) = match job.is_running() {
                true => ("running", "run-time", now - job.at),
                false => ("scheduled", "run-delay", job.at.saturating_sub(now)),
            };
            let words = job.words.iter().cloned().map(Value::Bulk);
            Value::Map(vec![
                ("argv", Value::Array(words.collect())),
                ("flags", Value::text(flags)),
                ("pid", Value::text(job.process)),
                (time, Value::text(millis)),
                ("retry-num", Value::text(job.runs)),
            ])
        };
        Value::Array(self.jobs.iter().map(describe).collect())
    }
}

impl SentinelContext {
    pub fn run_scripts(&mut self) {
        let mut free_slots = MAX_RUNNING - self.scripts.running();
        for job in &mut self.scripts.jobs {
            match job.stage {
                Stage::Scheduled if free_slots > 0 && self.now >= job.at => {
                    free_slots -= 1;
                    job.stage = Stage::Running;
                    job.at = self.now;
                    job.runs += 1;
                    self.outputs
                        .push(SentinelOutput::RunScript(job.id, job.words.clone()));
                }
                Stage::Running if self.now > job.at + self.periods.script_timeout => {
                    job.stage = Stage::Killed;
                    let text = format!("{} {}", job.path(), job.process);
                    let event = SentinelOutput::Event(Level::Warning, "-script-timeout", text);
                    self.outputs
                        .extend([event, SentinelOutput::KillScript(job.id)]);
                }
                _ => {}
            }
        }
    }

    pub fn end_script(&mut self, id: ScriptId, code: Option<i32>) {
        let jobs = &mut self.scripts.jobs;
        let Some(at) = jobs.iter().position(|job| job.id == id) else {
            return;
        };
        let job = &mut jobs[at];
        if matches!(code, None | Some(TRY_AGAIN)) && job.runs < MAX_RUNS {
            let delay = self.periods.script_retry << (job.runs - 1);
            job.stage = Stage::Scheduled;
            job.at = self.now + delay;
            job.process = 0;
            return;
        }
        let signalled = u8::from(code.is_none());
        let text = format!("{} {signalled} {}", job.path(), code.unwrap_or(0));
        jobs.remove(at);
        if code != Some(0) {
            self.event(Level::Warning, "-script-error", text);
        }
    }
}
