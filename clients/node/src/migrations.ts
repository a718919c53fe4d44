// Reversible migration steps for guards. No step drops the extension, which holds money and keys.
import { literal, tableName } from './driver.js';

/** SQL for each direction. */
export type Step = { up: string; down: string };

export type StateMachine = {
  transitions: Record<string, string[]>;
  initial?: string[];
  allowRepeats?: boolean;
  history?: boolean;
  action?: Action;
  /** False skips the check of the existing rows. */
  validate?: boolean;
};

/** With `log`, a violation is logged and the write passes. */
export type Action = 'raise' | 'log';

/** Without `columns`, the guard covers all of them. */
export type LostUpdateGuard = { columns?: string[]; action?: Action };

/** `up` and `down` for node-pg-migrate. `down` undoes the steps, the last one first. */
export function migration(...steps: Step[]): Record<keyof Step, (pgm: Builder) => void> {
  return {
    up(pgm) {
      pgm.sql('CREATE EXTENSION IF NOT EXISTS idem');
      for (const { up } of steps) pgm.sql(up);
    },
    down(pgm) {
      for (const { down } of steps.toReversed()) pgm.sql(down);
    },
  };
}

type Builder = { sql(text: string): unknown };

/** To change a state machine, give the `previous` one too, which `down` then puts back. */
export function stateMachine(
  table: string,
  column: string,
  machine: StateMachine,
  previous?: StateMachine,
): Step {
  const target = `${regclass(table)}, ${literal(column)}`;
  const add = ({ transitions, initial, allowRepeats, history, action, validate }: StateMachine) =>
    `SELECT idem.add_state_machine(${[
      target,
      literal(JSON.stringify(transitions)),
      ...(initial ? [`initial => ${array(initial.map(literal), 'text')}`] : []),
      ...(allowRepeats === undefined ? [] : [`allow_repeats => ${allowRepeats === true}`]),
      ...(history === undefined ? [] : [`history => ${history === true}`]),
      ...(action ? [`action => ${literal(action)}`] : []),
      ...(validate === undefined ? [] : [`validate => ${validate === true}`]),
    ].join(', ')});`;
  const remove = `SELECT idem.remove_state_machine(${target});`;

  // A setting that is left out keeps its stored value, so the previous machine starts from none.
  return { up: add(machine), down: previous ? `${remove}\n${add(previous)}` : remove };
}

/** To change a guard, give the `previous` one too, which `down` then restores. */
export function lostUpdateGuard(
  table: string,
  guard: LostUpdateGuard = {},
  previous?: LostUpdateGuard,
): Step {
  const add = ({ columns, action }: LostUpdateGuard) =>
    `SELECT idem.add_lost_update_guard(${[
      regclass(table),
      ...(columns ? [array(columns.map(literal), 'name')] : []),
      ...(action ? [`action => ${literal(action)}`] : []),
    ].join(', ')});`;

  return {
    up: add(guard),
    down: previous ? add(previous) : `SELECT idem.remove_lost_update_guard(${regclass(table)});`,
  };
}

export const version = (table: string, column = 'version'): Step => ({
  up: `SELECT idem.add_version(${regclass(table)}, ${literal(column)});`,
  down: `SELECT idem.remove_version(${regclass(table)});`,
});

export const ledger = (table: string, keyColumns: string[]): Step => ({
  up: `SELECT idem.add_ledger(${regclass(table)}, ${array(keyColumns.map(literal), 'name')});`,
  down: `SELECT idem.remove_ledger(${regclass(table)});`,
});

export const exclusion = (tables: string[]): Step => ({
  up: `SELECT idem.add_exclusion(${array(tables.map(regclass), 'regclass')});`,
  down: `SELECT idem.remove_exclusion(${array(tables.map(regclass), 'regclass')});`,
});

const regclass = (table: string) => literal(tableName(table));

const array = (items: string[], type: string) => `ARRAY[${items.join(', ')}]::${type}[]`;
