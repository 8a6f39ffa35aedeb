//! The seccomp filter of a command: which system calls are refused, and which go to its supervisor.
//!
//! `seccompiler` can neither notify nor cover a second architecture, so the few instructions are written here.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::FromRawFd;

use libc::{c_int, c_long, seccomp_data, sock_filter};
use wire::sandbox::{Confinement, FileLimits};

use super::{file_calls, rules};
use crate::errors::checked;

#[cfg(target_arch = "x86_64")]
mod architecture {
    pub const NATIVE: u32 = 0xc000_003e;
    /// i386.
    pub const COMPATIBLE: u32 = 0x4000_0003;
    /// `socketcall`, `socket`, `socketpair`, `connect`, `listen`, `sendto`, `sendmsg` and `sendmmsg`.
    pub const SOCKET_CALLS: [i64; 8] = [102, 359, 360, 362, 363, 369, 370, 345];
    /// `io_uring_setup`, `seccomp`, `add_key`, `request_key` and `keyctl`.
    pub const REFUSED_CALLS: [i64; 5] = [425, 354, 286, 287, 288];
}

#[cfg(target_arch = "aarch64")]
mod architecture {
    pub const NATIVE: u32 = 0xc000_00b7;
    /// 32-bit Arm.
    pub const COMPATIBLE: u32 = 0x4000_0028;
    /// `socket`, `socketpair`, `connect`, `listen`, `sendto`, `sendmsg` and `sendmmsg`.
    pub const SOCKET_CALLS: [i64; 7] = [281, 288, 283, 284, 290, 296, 374];
    /// `io_uring_setup`, `seccomp`, `add_key`, `request_key` and `keyctl`.
    pub const REFUSED_CALLS: [i64; 5] = [425, 383, 309, 310, 311];
}

/// The 32-bit calls that change a file without Landlock's say, numbered alike on i386 and Arm: `truncate`,
/// `truncate64`, `chmod`, `chown`, `lchown`, `chown32`, `lchown32`, `setxattr`, `lsetxattr`, `fsetxattr`, `fchmodat2`,
/// `setxattrat` and `openat2`.
const COMPATIBLE_FILE_CALLS: [c_long; 13] = [92, 193, 15, 182, 16, 212, 198, 226, 227, 228, 452, 463, 437];
/// The 32-bit `fchmodat`, `fchownat` and `openat`.
const COMPATIBLE_AT_CALLS: [c_long; 3] = if cfg!(target_arch = "x86_64") { [306, 298, 295] } else { [333, 325, 322] };
const COMPATIBLE_OPEN: c_long = 5;
const SYS_SETXATTRAT: c_long = 463;
/// x32 programs use the native architecture, with this bit in each number.
const X32_BIT: u32 = 0x4000_0000;
const MAX_CALLS_IN_A_LIST: usize = 3;
const ALL_BITS: c_int = !0;
/// The bits of a socket's type that are not flags.
pub const SOCKET_TYPE: c_int = 0xf;

#[derive(Clone, Copy)]
enum Action {
    Allow,
    Fail(c_int),
    /// Goes to the supervisor. Without one, it is the second action.
    Notify(&'static Action),
}

const DENY: Action = Action::Fail(libc::EACCES);
const NOTIFY_OR_DENY: Action = Action::Notify(&DENY);
const NOTIFY_OR_ALLOW: Action = Action::Notify(&Action::Allow);

/// The low half of an argument, with `mask` applied, equals `value`.
#[derive(Clone, Copy)]
struct Condition {
    argument: usize,
    mask: c_int,
    value: c_int,
}

fn is(argument: usize, value: c_int) -> Condition {
    Condition { argument, mask: ALL_BITS, value }
}

fn has(argument: usize, flags: c_int) -> Condition {
    Condition { argument, mask: flags, value: flags }
}

struct Case {
    conditions: Vec<Condition>,
    action: Action,
}

/// The cases of each system call. The first that matches decides, and with none the call is allowed.
#[derive(Default)]
struct Table(BTreeMap<c_long, Vec<Case>>);

impl Table {
    fn add(&mut self, call: c_long, conditions: &[Condition], action: Action) {
        self.0.entry(call).or_default().push(Case { conditions: conditions.into(), action });
    }

    fn add_all(&mut self, calls: &[c_long], action: Action) {
        calls.iter().for_each(|call| self.add(*call, &[], action));
    }
}

pub struct Filter {
    native: Table,
    compatible: Table,
    /// Compiled before the fork, where touching memory is cheaper.
    program: Vec<sock_filter>,
}

impl Filter {
    /// A detached command outlives its supervisor, after which every notified call fails. So it gets few of them.
    pub fn new(confinement: &Confinement, is_detached: bool) -> Self {
        let mut filter = Self { native: Table::default(), compatible: Table::default(), program: Vec::new() };
        // io_uring makes calls that no filter sees, and the kernel's keyrings hold the user's secrets.
        let refused = [libc::SYS_io_uring_setup, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl];
        filter.native.add_all(&refused, Action::Fail(libc::ENOSYS));
        filter.compatible.add_all(&architecture::REFUSED_CALLS, Action::Fail(libc::ENOSYS));
        // A supervisor of the command's own would overrule ours.
        let new_listener = has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int);
        filter.native.add(libc::SYS_seccomp, &[new_listener], Action::Fail(libc::EBUSY));
        if !is_detached {
            filter.native.add(libc::SYS_kill, &[], NOTIFY_OR_ALLOW);
        }
        if !confinement.has_open_network {
            filter.supervise_sockets();
        }
        if let FileLimits::Rules(_) = confinement.files {
            filter.complete_landlock();
        } else if confinement.reports_renames && !is_detached {
            filter.native.add_all(file_calls::RENAMES, NOTIFY_OR_ALLOW);
        }
        Self { program: filter.compile(true), ..filter }
    }

    fn supervise_sockets(&mut self) {
        let table = &mut self.native;
        // Of the types that a Unix socket can have, only a stream and a sequence of packets cannot send to any address that they like.
        let is_connected = Condition {
            argument: 1,
            mask: SOCKET_TYPE & !(libc::SOCK_STREAM ^ libc::SOCK_SEQPACKET),
            value: libc::SOCK_STREAM,
        };
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            table.add(call, &[is(0, libc::AF_UNIX), is_connected], Action::Allow);
        }
        // Programs list the network's interfaces this way.
        table.add(libc::SYS_socket, &[is(0, libc::AF_NETLINK), is(2, libc::NETLINK_ROUTE)], Action::Allow);
        table.add_all(&[libc::SYS_socket, libc::SYS_socketpair, libc::SYS_connect], NOTIFY_OR_DENY);
        table.add(libc::SYS_listen, &[], NOTIFY_OR_ALLOW);
        // TCP's fast open connects without a call of `connect`.
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            table.add(call, &[has(flags, libc::MSG_FASTOPEN)], Action::Fail(libc::EOPNOTSUPP));
        }
        self.compatible.add_all(&architecture::SOCKET_CALLS, DENY);
    }

    /// Covers what Landlock misses on some kernel, and lets through what it cannot tell apart.
    fn complete_landlock(&mut self) {
        let opens_a_terminal =
            Condition { argument: 0, mask: libc::O_ACCMODE | libc::O_NOCTTY, value: libc::O_RDWR | libc::O_NOCTTY };
        // Before Linux 6.2, Landlock lets a file that may be read be truncated.
        let truncates =
            Condition { argument: 0, mask: libc::O_WRONLY | libc::O_RDWR | libc::O_TRUNC, value: libc::O_TRUNC };
        let has_no_access_mode = has(0, libc::O_ACCMODE);
        let refuse_odd_opens = |table: &mut Table, call, argument| {
            table.add(call, &[Condition { argument, ..truncates }], DENY);
            table.add(call, &[Condition { argument, ..has_no_access_mode }], DENY);
        };
        for open in file_calls::OPENS {
            refuse_odd_opens(&mut self.native, open.number, open.flags);
            self.native.add(open.number, &[Condition { argument: open.flags, ..opens_a_terminal }], NOTIFY_OR_ALLOW);
        }
        // Its flags are in memory, where a filter cannot look. Programs then use `openat`.
        self.native.add(libc::SYS_openat2, &[], Action::Fail(libc::ENOSYS));
        self.native.add_all(file_calls::CHANGES, NOTIFY_OR_DENY);
        // An extended attribute can be an access list, which changes who may read a file.
        let attributes = [libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr, SYS_SETXATTRAT];
        self.native.add_all(&attributes, Action::Fail(libc::EOPNOTSUPP));
        if !rules::allows_moves() {
            self.native.add_all(&[file_calls::RENAMES, file_calls::LINKS].concat(), NOTIFY_OR_ALLOW);
        }
        let [change_mode, change_owner, open_at] = COMPATIBLE_AT_CALLS;
        self.compatible.add_all(&[&COMPATIBLE_FILE_CALLS[..], &[change_mode, change_owner]].concat(), DENY);
        refuse_odd_opens(&mut self.compatible, COMPATIBLE_OPEN, 1);
        refuse_odd_opens(&mut self.compatible, open_at, 2);
    }

    /// Binds the calling process and all that it starts. Returns the file that the supervisor reads, if it may have one.
    pub fn install(&self) -> io::Result<Option<File>> {
        // Without the second flag, from Linux 5.19, a signal can make a call start again after the supervisor has done it.
        const LISTENER: libc::c_ulong = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let program = &self.program;
        match load(program, LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            .or_else(|_| load(program, LISTENER))
        {
            // SAFETY: the kernel has just made this descriptor for us.
            Ok(descriptor) => Ok(Some(unsafe { File::from_raw_fd(descriptor) })),
            Err(_) => load(&self.compile(false), 0).map(|_| None),
        }
    }

    fn compile(&self, has_supervisor: bool) -> Vec<sock_filter> {
        let mut program = Vec::new();
        for (name, table) in [(architecture::NATIVE, &self.native), (architecture::COMPATIBLE, &self.compatible)] {
            let mut block = vec![load_word(offset_of!(seccomp_data, nr))];
            block.extend([jump(libc::BPF_JGE, X32_BIT, 1), finish(Action::Fail(libc::ENOSYS), false)]);
            block.extend(search(&Vec::from_iter(&table.0), has_supervisor));
            // A conditional jump reaches only 255 instructions, so an unconditional one skips the block.
            program.push(load_word(offset_of!(seccomp_data, arch)));
            program.push(sock_filter { jt: 1, ..jump(libc::BPF_JEQ, name, 0) });
            program.push(instruction(libc::BPF_JMP | libc::BPF_JA, block.len() as u32));
            program.extend(block);
        }
        program.push(finish(Action::Fail(libc::ENOSYS), false));
        program
    }
}

/// A binary search for the call's number. Installing a filter runs it once for each of some 900 numbers, so a list of
/// tests would add a tenth of a millisecond to each command.
fn search(calls: &[(&c_long, &Vec<Case>)], has_supervisor: bool) -> Vec<sock_filter> {
    if calls.len() > MAX_CALLS_IN_A_LIST {
        let (low, high) = calls.split_at(calls.len() / 2);
        let high_code = search(high, has_supervisor);
        let choice = jump(libc::BPF_JGE, *high[0].0 as u32, high_code.len());
        return [vec![choice], high_code, search(low, has_supervisor)].concat();
    }
    let mut code = Vec::new();
    for (call, cases) in calls {
        let mut body: Vec<_> = cases.iter().flat_map(|case| case.compile(has_supervisor)).collect();
        body.extend(cases.iter().all(|case| !case.conditions.is_empty()).then(|| finish(Action::Allow, false)));
        code.push(jump(libc::BPF_JEQ, **call as u32, body.len()));
        code.extend(body);
    }
    code.push(finish(Action::Allow, false));
    code
}

impl Case {
    /// Ends the filter if all conditions hold, and otherwise goes on behind its last instruction.
    fn compile(&self, has_supervisor: bool) -> Vec<sock_filter> {
        let mut code = vec![finish(self.action, has_supervisor)];
        for Condition { argument, mask, value } in self.conditions.iter().rev() {
            let mut test = vec![load_word(offset_of!(seccomp_data, args) + argument * size_of::<u64>())];
            test.extend(
                (*mask != ALL_BITS).then(|| instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, *mask as u32)),
            );
            test.push(jump(libc::BPF_JEQ, *value as u32, code.len()));
            code.splice(..0, test);
        }
        code
    }
}

fn instruction(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

fn load_word(offset: usize) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

/// Goes on if the comparison holds, and otherwise skips `skipped` instructions.
fn jump(comparison: u32, operand: u32, skipped: usize) -> sock_filter {
    let jf = skipped.try_into().expect("half of a table is shorter than that");
    sock_filter { jf, ..instruction(libc::BPF_JMP | comparison | libc::BPF_K, operand) }
}

fn finish(action: Action, has_supervisor: bool) -> sock_filter {
    let verdict = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Fail(error) => libc::SECCOMP_RET_ERRNO | error as u32,
        Action::Notify(_) if has_supervisor => libc::SECCOMP_RET_USER_NOTIF,
        Action::Notify(otherwise) => return finish(*otherwise, false),
    };
    instruction(libc::BPF_RET | libc::BPF_K, verdict)
}

fn load(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<c_int> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Some kernels turn on a costly CPU mitigation for any filtered process unless they are told not to.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which outlives the call.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) } as c_int)
}
