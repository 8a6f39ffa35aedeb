//! Makes a cell worker give up everything that a script does not need, in case a script ever breaks out of its engine.

use std::io;

use rustix::process::{Resource, Rlimit, setrlimit};

pub fn apply(heap_bytes: usize) -> io::Result<()> {
    limit(Resource::Core, 0)?;
    #[cfg(target_os = "linux")]
    {
        linux::limit_memory(heap_bytes)?;
        linux::filter_system_calls().map_err(io::Error::other)?;
    }
    #[cfg(not(target_os = "linux"))]
    let _ = heap_bytes;
    Ok(())
}

fn limit(resource: Resource, to: u64) -> io::Result<()> {
    Ok(setrlimit(resource, Rlimit { current: Some(to), maximum: Some(to) })?)
}

#[cfg(target_os = "linux")]
mod linux {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, apply_filter};

    use super::*;

    /// The system calls that a worker may make: for memory, clocks, and the descriptors that are already open. None
    /// opens a file, connects, starts a program or sends a signal, and none can switch off the watchdog or raise a
    /// limit.
    const ALLOWED: &[libc::c_long] = &[
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_exit_group,
        libc::SYS_futex,
        libc::SYS_getpid,
        libc::SYS_getppid,
        libc::SYS_getrandom,
        libc::SYS_gettid,
        libc::SYS_gettimeofday,
        libc::SYS_madvise,
        libc::SYS_mmap,
        libc::SYS_mprotect,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_pkey_mprotect,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll,
        libc::SYS_ppoll,
        libc::SYS_read,
        libc::SYS_recvfrom,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigreturn,
        libc::SYS_sched_yield,
        libc::SYS_sendto,
        libc::SYS_write,
    ];

    /// Has the kernel limit the worker's memory. The engines limit their own heaps, but a built-in can allocate far
    /// more before they check. Allowing twice the heap leaves the garbage collector room to work.
    pub fn limit_memory(heap_bytes: usize) -> io::Result<()> {
        // The sixth field is the pages of data and stack, which include what the engine has reserved but not touched.
        let in_use = std::fs::read_to_string("/proc/self/statm")?
            .split(' ')
            .nth(5)
            .and_then(|pages| pages.parse::<u64>().ok())
            .ok_or(io::ErrorKind::InvalidData)?;
        let wanted = in_use * rustix::param::page_size() as u64 + 2 * heap_bytes as u64;
        let inherited = rustix::process::getrlimit(Resource::Data).current.unwrap_or(u64::MAX);
        limit(Resource::Data, wanted.min(inherited))
    }

    pub fn filter_system_calls() -> seccompiler::Result<()> {
        let filter = SeccompFilter::new(
            ALLOWED.iter().map(|&call| (call, Vec::new())).collect(),
            SeccompAction::Errno(libc::EPERM as u32),
            SeccompAction::Allow,
            std::env::consts::ARCH.try_into()?,
        )?;
        apply_filter(&BpfProgram::try_from(filter)?)
    }

    #[cfg(test)]
    mod tests {
        use std::io::ErrorKind::PermissionDenied;
        use std::sync::mpsc;

        #[allow(unsafe_code)]
        fn exec_false() -> std::io::Result<()> {
            let arguments = [c"false".as_ptr(), std::ptr::null()];
            // SAFETY: both strings end in a NUL, and the list in a null pointer.
            crate::errors::checked(unsafe { libc::execv(c"/bin/false".as_ptr(), arguments.as_ptr()) }).map(drop)
        }

        #[test]
        fn the_filter_refuses_files_sockets_and_programs() {
            let (report, refusals) = mpsc::channel();
            // The filter binds only this thread, which then cannot even exit, so it is left parked.
            std::thread::spawn(move || {
                super::filter_system_calls().unwrap();
                let outcomes = [
                    std::fs::File::open("Cargo.toml").map(drop),
                    std::os::unix::net::UnixDatagram::unbound().map(drop),
                    exec_false(),
                ];
                report.send(outcomes.map(|outcome| outcome.map_err(|error| error.kind()))).unwrap();
                loop {
                    std::thread::park();
                }
            });
            assert_eq!(refusals.recv().unwrap(), [Err(PermissionDenied); 3]);
        }
    }
}
