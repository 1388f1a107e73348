/** The steps that concern a claim's Service or pod. */
import { type LoadBalancerClaim, sourceOf } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { type Event, keyOf, type Pod, type Service } from '../../api/kubernetes.ts';
import {
  CLEANUP_FINALIZER,
  ForeignAnnotation,
  Label,
  LOAD_BALANCER_CLASS,
  PodAnnotation,
  SERVED_CONDITION,
} from '../../api/names.ts';
import { readPod } from '../../api/requests/pod-request.ts';
import { awaitsCleanup, isAdopted, isServed, readService } from '../../api/requests/service-request.ts';
import { quote } from '../../api/values/text.ts';
import { removeFinalizerCommand } from '../doctor/services.ts';
import type { Installation } from '../installation.ts';
import type { Check } from '../output.ts';
import { problemStep, waiting } from './path.ts';

function asksBerth(name: string, message: string, warnings: string[]): Check {
  return { name, level: warnings.length > 0 ? 'warning' : 'ok', message, details: warnings };
}

export function serviceStep(service: Service, installation: Installation): Check {
  const { metadata, spec, status } = service;
  const no = (why: string, fix: string): Check => ({
    name: 'Service',
    level: 'problem',
    message: `${keyOf(metadata)} ${why}`,
    fix,
  });
  const reclass = `Recreate it with loadBalancerClass: ${LOAD_BALANCER_CLASS}.`;
  if (spec.type !== 'LoadBalancer') return no(`has the type ${spec.type}`, 'Set type: LoadBalancer.');
  if (awaitsCleanup(service))
    return no(`is deleted, and waits for the finalizer ${CLEANUP_FINALIZER}`, removeFinalizerCommand(service));
  if (!isServed(service, installation)) {
    if (isAdopted(service) === false) return no(`has the label ${Label.adopt}=false`, 'Run berth adopt, or remove it.');
    if (spec.loadBalancerClass)
      return no(
        `has the class ${quote(spec.loadBalancerClass)}`,
        `${reclass} Or add its class to controller.otherClasses.`,
      );
    if (installation.serveUnclassed) return no(`has the annotation ${ForeignAnnotation.ignore}`, 'Remove it.');
    return no('has no class, and controller.serveUnclassed is off', `${reclass} Or run berth adopt.`);
  }
  const refusal = findCondition(status?.conditions, SERVED_CONDITION);
  if (refusal) return problemStep('Service', refusal);
  return asksBerth('Service', `${keyOf(metadata)} is Berth's to serve`, readService(service).problems.warnings);
}

export function podStep(pod: Pod, claim: LoadBalancerClaim | undefined, { servesTencentClb }: Installation): Check {
  const key = keyOf(pod.metadata);
  const request = readPod(pod, servesTencentClb);
  if (!request) {
    const fix = `Label it ${Label.expose}=true and annotate it with ${PodAnnotation.listeners}, for Agones in the pod template, or give its GameServerSet a network.`;
    return { name: 'Pod', level: 'problem', message: `${key} asks Berth for no ports`, fix };
  }
  if (claim && !sourceOf(claim))
    return problemStep('Pod', {
      reason: 'ClaimNameTaken',
      message: `the claim ${claim.metadata.name} is hand-written`,
    });
  return asksBerth('Pod', `${key} asks for ports`, request.problems.warnings);
}

/** Checks that the Service's status shows the claim's addresses, since kube-proxy relies on that status. */
export function statusStep({ metadata, status }: Service, claim: LoadBalancerClaim, rivalries: Event[]): Check {
  const name = 'Status';
  const shown = (status?.loadBalancer?.ingress ?? []).map(({ ip, hostname }) => ip ?? hostname).join(', ');
  const wanted = claim.status?.policy?.hostname ?? claim.status?.addresses?.map(({ address }) => address).join(', ');
  const contested = rivalries.some(({ involvedObject }) => involvedObject.uid === metadata.uid);
  if (shown === wanted && !contested) return { name, level: 'ok', message: `the Service shows ${shown}` };
  const mismatch = `the Service shows ${shown || 'nothing'}, and not ${wanted}`;
  if (!contested) return waiting(name, mismatch);
  const message = `another controller keeps rewriting the status${shown === wanted ? '' : `: ${mismatch}`}`;
  return {
    ...problemStep(name, { reason: 'RivalController', message }),
    level: shown === wanted ? 'warning' : 'problem',
  };
}
