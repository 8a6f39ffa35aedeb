// The constants that `with_numbers` in engine.rs defines for the worker's JavaScript.

/** The variants of `Operation` in script.rs. */
declare const TEXT: number,
  IMAGE: number,
  AUDIO: number,
  NOTIFY: number,
  YIELD: number,
  CALL: number,
  STORE: number,
  LOAD: number,
  TOOL_NAMES: number,
  ALL_TOOLS: number,
  MISSING_TOOL: number,
  SET_TIMER: number,
  CLEAR_TIMER: number,
  THROW_VALUE: number,
  THROW_ERROR: number,
  EXIT: number,
  INTL: number,
  WEB: number;

/** Whether this worker takes scripts as models write them. */
declare const IS_FORGIVING: boolean;

/** What `deliver` can be given: the variants of `ReplyKind` in the wire crate, or a timer. */
declare const JSON_REPLY: number,
  TEXT_REPLY: number,
  ERROR_REPLY: number,
  PART_REPLY: number,
  AFTER_PARTS_REPLY: number,
  TIMER: number;
