//! Child processes and scratch directories that do not outlive the test, even if it is killed.

use super::{PATIENCE, within};
use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

pub fn program(name: &str) -> PathBuf {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    // Debian puts dnsmasq where only root looks.
    path.push(":/usr/sbin");
    let directories = std::env::var_os("KUBEBUILDER_ASSETS")
        .map(PathBuf::from)
        .into_iter()
        .chain(std::env::split_paths(&path));
    let found = directories
        .map(|directory| directory.join(name))
        .find(|candidate| candidate.is_file());
    found
        .unwrap_or_else(|| panic!("{name} is not in KUBEBUILDER_ASSETS or on PATH: run hack/test.sh, which fetches it"))
}

/// Below the ephemeral range, so that no outgoing connection takes it before it is used.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..20_000).into());
    let mut candidates = std::iter::repeat_with(|| (12_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16);
    candidates
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Runs a shell command when this process ends without having dropped it.
struct Watchdog(Child);

impl Watchdog {
    fn new(script: &str, argument: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("trap '' INT TERM; read -r _; {script}"), argument]);
        Self(
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Scratch {
    directory: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Self {
        let directory = tempfile::Builder::new()
            .prefix("endpointslice-mirror-")
            .tempdir()
            .unwrap();
        Self {
            _watchdog: Watchdog::new("sleep 1; rm -rf \"$0\"", directory.path().to_str().unwrap()),
            directory,
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).to_str().unwrap().into()
    }

    /// Replaces the file in one step, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let staged = self.path(&format!("{name}.{}", fastrand::u64(..)));
        fs::write(&staged, content).unwrap();
        fs::rename(staged, self.path(name)).unwrap();
        self.path(name)
    }
}

pub struct Process {
    child: Child,
    name: String,
    log: fs::File,
    watchdog: Option<Watchdog>,
}

impl Process {
    pub fn spawn(program: &Path, arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Self {
        Self::of(Command::new(program).args(arguments))
    }

    pub fn of(command: &mut Command) -> Self {
        let (log, program) = (tempfile::tempfile().unwrap(), PathBuf::from(command.get_program()));
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64").stdin(Stdio::null());
        let child = command
            .stdout(log.try_clone().unwrap())
            .stderr(log.try_clone().unwrap())
            .spawn()
            .unwrap();
        let watchdog = Some(Watchdog::new("kill -9 \"$0\"", &child.id().to_string()));
        Self {
            child,
            name: program.file_name().unwrap().to_string_lossy().into(),
            log,
            watchdog,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap().inspect(|_| self.watchdog = None)
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        within(PATIENCE, &format!("{} to exit", self.name), || {
            self.status().ok_or("it runs")
        })
    }

    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait()
    }

    pub fn kill(&mut self) {
        self.watchdog = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn log(&self) -> String {
        let mut bytes = vec![0; self.log.metadata().unwrap().len() as usize];
        std::os::unix::fs::FileExt::read_exact_at(&self.log, &mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        super::eventually(&format!("{text:?} in the log"), || self.log().contains(text));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- the end of the log of {}\n{}",
                self.name,
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}
