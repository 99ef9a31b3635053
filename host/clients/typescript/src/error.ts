/** The service refused a request or could not be reached, or a request could not be made. It quotes no payload. */
export class QuarantineError extends Error {
  override readonly name: string = "QuarantineError";
  /** The HTTP status, if the service answered. */
  readonly status: number | undefined;

  constructor(message: string, options: { status?: number | undefined; cause?: unknown } = {}) {
    super(message, options);
    this.status = options.status;
  }
}
