import type { IncomingMessage } from 'node:http';
import { type Incoming } from './http.js';
/** @param parsed What the framework's parser made of the body. */
export declare function incomingOf(request: IncomingMessage, caller: unknown, target: string, parsed: unknown): Promise<Incoming>;
