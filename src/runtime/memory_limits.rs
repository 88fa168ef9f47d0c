//! How much more memory the container and the machine have to give.

use std::fs;
use std::path::{Path, PathBuf};

/// Writes stop this far short of a limit: a twentieth of it, within these bounds.
const MARGINS: (u64, u64) = (16 << 20, 512 << 20);

/// The names of the memory files in one version of cgroups.
struct Version {
    /// The lowest of these counts, since past `memory.high` the kernel all but stops the process.
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` for what the kernel would drop before it killed anything.
    reclaimable: &'static [&'static str],
    /// cgroups v1 has only one total for kernel memory, which is mostly reclaimable cached file names.
    kernel_usage: Option<&'static str>,
}

const VERSIONS: [Version; 2] = [
    Version {
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        reclaimable: &["inactive_file", "active_file", "slab_reclaimable"],
        kernel_usage: None,
    },
    Version {
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        reclaimable: &["total_inactive_file", "total_active_file"],
        kernel_usage: Some("memory.kmem.usage_in_bytes"),
    },
];

/// The memory of a control group or of the machine.
#[derive(Clone, Copy)]
pub struct Pool {
    pub size: u64,
    /// What is left after this process and all others.
    pub free: u64,
    pub is_container: bool,
}

impl Pool {
    pub fn margin(&self) -> u64 {
        (self.size / 20).clamp(MARGINS.0, MARGINS.1)
    }

    /// How much more may be used, which is negative within the margin.
    pub fn headroom(&self) -> i64 {
        self.free as i64 - self.margin() as i64
    }
}

pub struct MemoryPools {
    meminfo: PathBuf,
    /// The process's control group, and those above it.
    groups: Vec<PathBuf>,
}

impl MemoryPools {
    /// `root` is the root of the file system. Tests pass a temporary folder.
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
        groups.retain(|group| VERSIONS.iter().any(|of| group.join(of.usage).exists()));
        Self {
            meminfo: root.join("proc/meminfo"),
            groups,
        }
    }

    /// The cgroups that have a memory limit, and the machine.
    pub fn pools(&self) -> Vec<Pool> {
        let groups = self
            .groups
            .iter()
            .filter_map(|group| VERSIONS.iter().find_map(|version| version.pool_of(group)));
        groups.chain(self.machine()).collect()
    }

    fn machine(&self) -> Option<Pool> {
        let meminfo = fs::read_to_string(&self.meminfo).ok()?;
        let bytes = |name| Some(number_after(&meminfo, name)? * 1024);
        Some(Pool {
            size: bytes("MemTotal:")? + bytes("SwapTotal:").unwrap_or(0),
            free: bytes("MemAvailable:")? + bytes("SwapFree:").unwrap_or(0),
            is_container: false,
        })
    }
}

impl Version {
    fn pool_of(&self, group: &Path) -> Option<Pool> {
        let read = |name: &str| fs::read_to_string(group.join(name)).ok();
        let number = |name: &str| read(name)?.trim().parse::<u64>().ok();
        let size = self.limits.iter().filter_map(|name| number(name)).min()?;
        let stat = read("memory.stat")?;
        let lines = self
            .reclaimable
            .iter()
            .map(|name| number_after(&stat, name));
        let reclaimable: u64 = lines.chain(self.kernel_usage.map(number)).flatten().sum();
        let used = number(self.usage)?.saturating_sub(reclaimable);
        Some(Pool {
            size,
            free: size.saturating_sub(used),
            is_container: true,
        })
    }
}

fn number_after(text: &str, name: &str) -> Option<u64> {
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
        let pools = MemoryPools::find(root.path()).pools();
        pools.iter().map(Pool::headroom).min()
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
    fn memory_high_is_a_limit_and_reclaimable_slab_is_free() {
        let files = [
            ("proc/self/cgroup", "0::/\n"),
            ("sys/fs/cgroup/memory.max", "max\n"),
            ("sys/fs/cgroup/memory.high", "104857600\n"),
            ("sys/fs/cgroup/memory.current", "104857600\n"),
            (
                "sys/fs/cgroup/memory.stat",
                "slab_reclaimable 52428800\nslab 62914560\n",
            ),
        ];
        assert_eq!(headroom(&files), Some(34 * MB));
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
