# The shell function apply_patch. in_shell.rs joins these lines into one, and fills in SOCKET and NONCE.
apply_patch() (
  [ $# -le 1 ] || { echo "apply_patch takes one patch. Nothing was changed." >&2; exit 2; };
  # Calls that run at the same time take turns, because they share the socket.
  lock="${TMPDIR:-/tmp}/.apply_patch-NONCE";
  while [ -w "${lock%/*}" ] && ! mkdir "$lock" 2>/dev/null; do sleep 0.02; done;
  trap 'rmdir "$lock" 2>/dev/null || :' EXIT;
  # A request is the folder and the patch, each ended by a NUL.
  {
    printf '%s\0' "$PWD";
    if [ "${1--}" = - ]; then cat; elif [ -f "$1" ]; then cat <"$1"; else printf %s "$1"; fi || :;
    printf '\0';
  } >&SOCKET;
  # An answer starts with the exit code, and the number of lines that follow.
  IFS=' ' read -r code count <&SOCKET || exit 1;
  while [ $((count -= 1)) -ge 0 ] && IFS= read -r text <&SOCKET; do printf '%s\n' "$text"; done;
  exit "$code"
);
applypatch() { apply_patch "$@"; };
[ -z "$BASH" ] || export -f apply_patch applypatch;
