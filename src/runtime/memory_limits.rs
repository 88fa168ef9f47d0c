//! How much more memory the container and the machine have to give.

use std::fs;
use std::path::{Path, PathBuf};

/// Writes stop this far short of a limit: a twentieth of it, within these bounds.
const MARGINS: (u64, u64) = (16 << 20, 512 << 20);

/// The files of a control group's limit and use, and the lines of `memory.stat` that count the page
/// cache, which the kernel would drop before it killed anything.
const VERSIONS: [(&str, &str, [&str; 2]); 2] = [
    (
        "memory.max",
        "memory.current",
        ["inactive_file", "active_file"],
    ),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ["total_inactive_file", "total_active_file"],
    ),
];

pub struct Limits {
    meminfo: PathBuf,
    /// The process's control group, and those above it.
    groups: Vec<PathBuf>,
}

impl Limits {
    /// `root` is that of the file system.
    pub fn find(root: &Path) -> Self {
        let own = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        let mut groups = Vec::new();
        for line in own.lines() {
            let (mount, path) = match line.split_once(":memory:/") {
                Some((_, path)) => ("sys/fs/cgroup/memory", path),
                None if let Some(path) = line.strip_prefix("0::/") => ("sys/fs/cgroup", path),
                None => continue,
            };
            groups.extend(
                Path::new(path)
                    .ancestors()
                    .map(|group| root.join(mount).join(group)),
            );
        }
        groups.retain(|group| {
            VERSIONS
                .iter()
                .any(|(limit, ..)| group.join(limit).exists())
        });
        Self {
            meminfo: root.join("proc/meminfo"),
            groups,
        }
    }

    /// How much more may be used, which is negative within the margin.
    pub fn headroom(&self) -> Option<i64> {
        let meminfo = fs::read_to_string(&self.meminfo).unwrap_or_default();
        let bytes = |name| Some(figure(&meminfo, name)? * 1024);
        let machine = || {
            Some((
                bytes("MemTotal:")?,
                bytes("MemAvailable:")? + bytes("SwapFree:").unwrap_or(0),
            ))
        };
        let of_group = |group: &PathBuf| {
            let read = |name| fs::read_to_string(group.join(name)).ok();
            VERSIONS.iter().find_map(|(limit, usage, cache)| {
                let limit: u64 = read(*limit)?.trim().parse().ok()?;
                let (usage, stat): (u64, _) =
                    (read(usage)?.trim().parse().ok()?, read("memory.stat")?);
                let cache: u64 = cache.iter().filter_map(|name| figure(&stat, name)).sum();
                Some((limit, limit.saturating_sub(usage.saturating_sub(cache))))
            })
        };
        let all = self.groups.iter().filter_map(of_group).chain(machine());
        all.map(|(limit, free)| free as i64 - (limit / 20).clamp(MARGINS.0, MARGINS.1) as i64)
            .min()
    }
}

fn figure(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        line.strip_prefix(name)?
            .strip_prefix(' ')?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: i64 = 1 << 20;

    fn headroom(files: &[(&str, &str)]) -> Option<i64> {
        let root = tempfile::tempdir().unwrap();
        let meminfo = (
            "proc/meminfo",
            "MemTotal: 2048000 kB\nMemAvailable:   1024000 kB\n",
        );
        for (path, text) in files.iter().chain([&meminfo]) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Limits::find(root.path()).headroom()
    }

    #[test]
    fn without_a_control_group_the_machine_is_the_limit() {
        assert_eq!(headroom(&[]), Some(900 * MB));
    }

    #[test]
    fn the_tightest_group_counts_and_its_page_cache_is_free() {
        let files = [
            ("proc/self/cgroup", "0::/slice/unit\n"),
            ("sys/fs/cgroup/slice/unit/memory.max", "max\n"),
            ("sys/fs/cgroup/slice/memory.max", "104857600\n"),
            ("sys/fs/cgroup/slice/memory.current", "94371840\n"),
            (
                "sys/fs/cgroup/slice/memory.stat",
                "anon 1\ninactive_file 20971520\nactive_file 10485760\n",
            ),
        ];
        assert_eq!(headroom(&files), Some(24 * MB));
    }

    #[test]
    fn a_container_of_the_first_version_sees_its_group_at_the_root() {
        let files = [
            ("proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "104857600\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "99614720\n"),
            (
                "sys/fs/cgroup/memory/memory.stat",
                "total_inactive_file 0\n",
            ),
        ];
        assert_eq!(headroom(&files), Some(-11 * MB));
    }
}
