import type { ServerResponse } from 'node:http';
import { type Answer } from './http.js';
type HeaderValues = Record<string, string | number | string[] | undefined>;
/** Where a framework keeps the headers that it has not sent yet. */
type HeaderStore = {
    getHeaders(): HeaderValues;
    setHeader(name: string, value: string | number | string[]): unknown;
    removeHeader(name: string): unknown;
};
/** From its construction until `release`, nothing that is written to the response is sent. */
export declare class HeldResponse {
    #private;
    constructor(response: ServerResponse, store: HeaderStore);
    /** Runs the handler, and returns the response that it wrote. */
    run(handler: () => unknown): Promise<Answer>;
    /** Leaves the response as it was found, so that an error page has nothing of the handler's. */
    release(): void;
}
export declare function send(response: ServerResponse, { status, headers, body }: Answer): void;
/** Takes both of writeHead()'s forms: an object, or a flat list of names and values. */
export declare function setHeaders(store: HeaderStore, headers: HeaderValues | string[]): void;
export {};
