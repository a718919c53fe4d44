// Reversible migration steps for guards. No step drops the extension, which holds money and keys.
import { literal, tableName } from './driver.js';
/** `up` and `down` for node-pg-migrate. `down` undoes the steps, the last one first. */
export function migration(...steps) {
    return {
        up(pgm) {
            pgm.sql('CREATE EXTENSION IF NOT EXISTS idem');
            for (const { up } of steps)
                pgm.sql(up);
        },
        down(pgm) {
            for (const { down } of steps.toReversed())
                pgm.sql(down);
        },
    };
}
/** To change a state machine, give the `previous` one too, which `down` then puts back. */
export function stateMachine(table, column, machine, previous) {
    const target = `${regclass(table)}, ${literal(column)}`;
    const add = ({ transitions, initial, allowRepeats, history, action, validate }) => `SELECT idem.add_state_machine(${[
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
export function lostUpdateGuard(table, guard = {}, previous) {
    const add = ({ columns, action }) => `SELECT idem.add_lost_update_guard(${[
        regclass(table),
        ...(columns ? [array(columns.map(literal), 'name')] : []),
        ...(action ? [`action => ${literal(action)}`] : []),
    ].join(', ')});`;
    return {
        up: add(guard),
        down: previous ? add(previous) : `SELECT idem.remove_lost_update_guard(${regclass(table)});`,
    };
}
export const version = (table, column = 'version') => ({
    up: `SELECT idem.add_version(${regclass(table)}, ${literal(column)});`,
    down: `SELECT idem.remove_version(${regclass(table)});`,
});
export const ledger = (table, keyColumns) => ({
    up: `SELECT idem.add_ledger(${regclass(table)}, ${array(keyColumns.map(literal), 'name')});`,
    down: `SELECT idem.remove_ledger(${regclass(table)});`,
});
export const exclusion = (tables) => ({
    up: `SELECT idem.add_exclusion(${array(tables.map(regclass), 'regclass')});`,
    down: `SELECT idem.remove_exclusion(${array(tables.map(regclass), 'regclass')});`,
});
const regclass = (table) => literal(tableName(table));
const array = (items, type) => `ARRAY[${items.join(', ')}]::${type}[]`;
